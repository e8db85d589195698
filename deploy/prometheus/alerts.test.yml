# promtool test rules alerts.test.yml
# Each case lists every alert that fires, so a false alarm fails it too. Samples are a minute apart.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a busy, healthy service, with short troubles, raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="hamstream"}', values: 1x20 0 1x69}
      - {series: 'hamstream_job_paused{job="hamstream", job_name="scorer"}', values: 0x20 1 0x69}
      - &learning {series: 'hamstream_job_paused{job="hamstream", job_name="learner"}', values: 0x90}
      - {series: 'process_start_time_seconds{job="hamstream"}', values: 1x20 2x69}
      - {series: 'hamstream_records_total{job_name="scorer"}', values: 0+6000x90}
      - {series: 'hamstream_lag_records{job_name="scorer", partition="0"}', values: 500x90}
      - {series: 'hamstream_expired_records_total{job_name="scorer"}', values: 0x90}
      - {series: 'hamstream_verdicts_total{label="ham"}', values: 0+4000x90}
      - {series: 'hamstream_verdicts_total{label="spam"}', values: 0+1900x90}
      - {series: 'hamstream_verdicts_total{label="unsure"}', values: 0+100x90}
      - {series: 'hamstream_verdict_latency_seconds_bucket{le="2.5"}', values: 0+5990x90}
      - {series: 'hamstream_verdict_latency_seconds_bucket{le="10.0"}', values: 0+6000x90}
      - {series: 'hamstream_verdict_latency_seconds_bucket{le="+Inf"}', values: 0+6000x90}
      - {series: 'hamstream_reports_total{label="ham", verdict="spam"}', values: 0+2x90}
      - {series: 'hamstream_reports_total{label="spam", verdict="ham"}', values: 0+20x90}
      - {series: 'hamstream_kafka_errors_total', values: 0x20 3x69}
      - {series: 'hamstream_redis_errors_total', values: 0x20 3x69}
      - {series: 'hamstream_model_stale{reason="redis_away"}', values: 0x20 1 0x69}
      - {series: 'hamstream_model_behind_labels', values: 0x20 40 0x69}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 21m
        exp_samples: []
      - expr: *firing
        eval_time: 28m
        exp_samples: []
      - expr: *firing
        eval_time: 90m
        exp_samples: []

  - name: an idle service, and one mistake in little mail, raise nothing
    interval: 1m
    input_series:
      - &up {series: 'up{job="hamstream"}', values: 1x90}
      - &scoring {series: 'hamstream_job_paused{job="hamstream", job_name="scorer"}', values: 0x90}
      - *learning
      - {series: 'hamstream_records_total{job_name="scorer"}', values: 0x90}
      - {series: 'hamstream_lag_records{job_name="scorer", partition="0"}', values: 0x90}
      - {series: 'hamstream_verdicts_total{label="ham"}', values: 0x10 5x79}
      - {series: 'hamstream_verdicts_total{label="unsure"}', values: 0x90}
      - {series: 'hamstream_reports_total{label="ham", verdict="spam"}', values: 0x10 1x79}
      - {series: 'hamstream_reports_total{label="spam", verdict="ham"}', values: 0x10 1x79}
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples: []

  - name: nothing is scraped
    interval: 1m
    input_series: []
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="HamstreamNoScorer"}', value: 1}

  - name: the only service is down
    interval: 1m
    input_series:
      - {series: 'up{job="hamstream"}', values: 0x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="HamstreamNoScorer"}', value: 1}
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="HamstreamDown"}', value: 1}
          - {labels: '{alertname="HamstreamNoLearner"}', value: 1}
          - {labels: '{alertname="HamstreamNoScorer"}', value: 1}

  - name: the only scorer is paused
    interval: 1m
    input_series:
      - *up
      - *learning
      - {series: 'hamstream_job_paused{job="hamstream", job_name="scorer"}', values: 1x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="HamstreamJobPaused"}', value: 1}
          - {labels: '{alertname="HamstreamNoScorer"}', value: 1}

  - name: records expire unread
    interval: 1m
    input_series:
      - *up
      - *scoring
      - *learning
      - {series: 'hamstream_expired_records_total{job_name="scorer"}', values: 0x5 70x84}
    promql_expr_test:
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="HamstreamRecordsLost"}', value: 1}
      - expr: *firing
        eval_time: 70m
        exp_samples: []

  - name: a process starts again and again
    interval: 1m
    input_series:
      - *up
      - *scoring
      - *learning
      - {series: 'process_start_time_seconds{job="hamstream", process="1"}', values: 1+60x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="HamstreamRestarting"}', value: 1}

  - name: Kafka calls keep failing
    interval: 1m
    input_series:
      - *up
      - *scoring
      - *learning
      - {series: 'hamstream_kafka_errors_total', values: 0+1x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="HamstreamKafkaErrors"}', value: 1}

  - name: Redis is away
    interval: 1m
    input_series:
      - *up
      - *scoring
      - *learning
      - {series: 'hamstream_redis_errors_total', values: 0+9x90}
      - {series: 'hamstream_model_stale{reason="redis_away"}', values: 1x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="HamstreamModelStale"}', value: 1}
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="HamstreamModelStale"}', value: 1}
          - {labels: '{alertname="HamstreamRedisErrors"}', value: 1}

  - name: a scorer stays behind the learner
    interval: 1m
    input_series:
      - *up
      - *scoring
      - *learning
      - {series: 'hamstream_model_behind_labels', values: 7x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="HamstreamModelBehind"}', value: 1}

  - name: a job cannot keep up
    interval: 1m
    input_series:
      - *up
      - *scoring
      - *learning
      - {series: 'hamstream_records_total{job_name="scorer"}', values: 0+600x90}
      - {series: 'hamstream_lag_records{job_name="scorer", partition="0"}', values: 700x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="HamstreamLagging"}', value: 1}

  - name: a job is stuck on a few records
    interval: 1m
    input_series:
      - *up
      - *scoring
      - *learning
      - {series: 'hamstream_records_total{job_name="intake"}', values: 9x90}
      - {series: 'hamstream_lag_records{job_name="intake", partition="0"}', values: 2x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="HamstreamLagging"}', value: 1}

  - name: a twentieth of verdicts are slow
    interval: 1m
    input_series:
      - *up
      - *scoring
      - *learning
      - {series: 'hamstream_verdict_latency_seconds_bucket{le="2.5"}', values: 0+95x90}
      - {series: 'hamstream_verdict_latency_seconds_bucket{le="10.0"}', values: 0+100x90}
      - {series: 'hamstream_verdict_latency_seconds_bucket{le="+Inf"}', values: 0+100x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="HamstreamSlowVerdicts"}', value: 1}

  - name: the first dead letter of a kind counts, and so does a later one
    interval: 1m
    input_series:
      - *up
      - *scoring
      - *learning
      - {series: 'hamstream_dead_letters_total{job_name="scorer", reason="undecodable"}', values: _x5 1x40 2x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="HamstreamDeadLetters"}', value: 1}
      - expr: *firing
        eval_time: 30m
        exp_samples: []
      - expr: *firing
        eval_time: 48m
        exp_samples:
          - {labels: '{alertname="HamstreamDeadLetters"}', value: 1}

  - name: the model is untrained
    interval: 1m
    input_series:
      - *up
      - *scoring
      - *learning
      - {series: 'hamstream_verdicts_total{label="unsure"}', values: 0+10x90}
      - {series: 'hamstream_verdicts_total{label="ham"}', values: 0x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 32m
        exp_samples:
          - {labels: '{alertname="HamstreamOftenUnsure"}', value: 1}

  - name: users rescue 2% of junked mail
    interval: 1m
    input_series:
      - *up
      - *scoring
      - *learning
      - {series: 'hamstream_verdicts_total{label="ham"}', values: 0+900x90}
      - {series: 'hamstream_verdicts_total{label="unsure"}', values: 0+100x90}
      - {series: 'hamstream_verdicts_total{label="spam"}', values: 0+500x90}
      - {series: 'hamstream_reports_total{label="ham", verdict="spam"}', values: 0+10x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="HamstreamHamLost"}', value: 1}

  - name: users report 3% of delivered mail, half of it unsure
    interval: 1m
    input_series:
      - *up
      - *scoring
      - *learning
      - {series: 'hamstream_verdicts_total{label="ham"}', values: 0+900x90}
      - {series: 'hamstream_verdicts_total{label="unsure"}', values: 0+100x90}
      - {series: 'hamstream_verdicts_total{label="spam"}', values: 0+500x90}
      - {series: 'hamstream_reports_total{label="spam", verdict="ham"}', values: 0+15x90}
      - {series: 'hamstream_reports_total{label="spam", verdict="unsure"}', values: 0+15x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="HamstreamSpamMissed"}', value: 1}

  - name: reports that agree with the verdict raise nothing
    interval: 1m
    input_series:
      - *up
      - *scoring
      - *learning
      - {series: 'hamstream_verdicts_total{label="ham"}', values: 0+900x90}
      - {series: 'hamstream_verdicts_total{label="unsure"}', values: 0+100x90}
      - {series: 'hamstream_verdicts_total{label="spam"}', values: 0+500x90}
      - {series: 'hamstream_reports_total{label="spam", verdict="spam"}', values: 0+200x90}
      - {series: 'hamstream_reports_total{label="ham", verdict="ham"}', values: 0+200x90}
      - {series: 'hamstream_reports_total{label="ham", verdict="unsure"}', values: 0+50x90}
      - {series: 'hamstream_unjoined_reports_total{label="spam", predicted="spam"}', values: 0+200x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: []

  - name: mistakes count also where no verdict was found
    interval: 1m
    input_series:
      - *up
      - *scoring
      - *learning
      - {series: 'hamstream_verdicts_total{label="ham"}', values: 0+900x90}
      - {series: 'hamstream_verdicts_total{label="unsure"}', values: 0+100x90}
      - {series: 'hamstream_verdicts_total{label="spam"}', values: 0+500x90}
      - {series: 'hamstream_reports_total{label="ham", verdict="spam"}', values: 0+3x90}
      - {series: 'hamstream_unjoined_reports_total{label="ham", predicted="spam"}', values: 0+3x90}
      - {series: 'hamstream_unjoined_reports_total{label="spam", predicted="ham"}', values: 0+30x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="HamstreamHamLost"}', value: 1}
          - {labels: '{alertname="HamstreamSpamMissed"}', value: 1}

  - name: a burst of labels is held
    interval: 1m
    input_series:
      - *up
      - *scoring
      - *learning
      - {series: 'hamstream_held_labels_total{reason="strikes"}', values: 0x10 17x80}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="HamstreamLabelsHeld"}', value: 1}
      - expr: *firing
        eval_time: 80m
        exp_samples: []

  - name: many reporters are held
    interval: 1m
    input_series:
      - *up
      - *scoring
      - *learning
      - {series: hamstream_held_reporters, values: 3x10 40x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="HamstreamManyReportersHeld"}', value: 1}

  - name: spam verdicts nearly stop, and the next day at the same hour that is usual
    interval: 1m
    input_series:
      - {series: 'up{job="hamstream", instance="a"}', values: 1x1700}
      - {series: 'hamstream_job_paused{job="hamstream", job_name="scorer"}', values: 0x1700}
      - {series: 'hamstream_job_paused{job="hamstream", job_name="learner"}', values: 0x1700}
      - {series: 'hamstream_verdicts_total{label="ham"}', values: 0+50x1700}
      - series: 'hamstream_verdicts_total{label="spam"}'
        values: 0+50x119 6000+2x79 6160+50x1359 74160+2x79
    promql_expr_test:
      - expr: *firing
        eval_time: 110m
        exp_samples: []
      - expr: *firing
        eval_time: 180m
        exp_samples:
          - {labels: '{alertname="HamstreamVerdictsShifted"}', value: 1}
      - expr: *firing
        eval_time: 1620m
        exp_samples: []

  - name: known mail goes wrong
    interval: 1m
    input_series:
      - *up
      - *scoring
      - *learning
      - {series: hamstream_known_mail_wrong_ratio, values: 0.01x30 0.1x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples: []
      - expr: *firing
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="HamstreamKnownMailWrong"}', value: 1}

  - name: a door fails to answer, and later to publish
    interval: 1m
    input_series:
      - *up
      - *scoring
      - *learning
      - {series: 'hamstream_door_mails_total{door="milter", outcome="authenticated"}', values: 0+50x60}
      - {series: 'hamstream_door_mails_total{door="milter", outcome="not_ready"}', values: 0x10 30x50}
      - {series: 'hamstream_door_unpublished_events_total{reason="no_room"}', values: 0x30 1x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 13m
        exp_samples:
          - {labels: '{alertname="HamstreamDoorUnanswered"}', value: 1}
      - expr: *firing
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="HamstreamDoorUnpublished"}', value: 1}
