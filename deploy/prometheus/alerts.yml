# Each alert has an entry in docs/alerts.md and a case in alerts.test.yml.
groups:
  - name: hamstream
    rules:
      - alert: HamstreamNoScorer
        expr: |
          count by (job) (up{job=~"hamstream.*"})
            unless count by (job) (hamstream_job_paused{job_name="scorer"} == 0)
            or absent(up{job=~"hamstream.*"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No scorer is at work, so mail gets no verdicts."
          runbook: docs/alerts.md#hamstreamnoscorer

      - alert: HamstreamRecordsLost
        expr: sum by (job, job_name) (increase(hamstream_expired_records_total[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: "Records left Kafka before the {{ $labels.job_name }} read them."
          runbook: docs/alerts.md#hamstreamrecordslost

      - alert: HamstreamNoLearner
        expr: |
          count by (job) (up{job=~"hamstream.*"})
            unless count by (job) (hamstream_job_paused{job_name="learner"} == 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No learner is at work, so labels are not learned."
          runbook: docs/alerts.md#hamstreamnolearner

      - alert: HamstreamDown
        expr: up{job=~"hamstream.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
          runbook: docs/alerts.md#hamstreamdown

      - alert: HamstreamRestarting
        expr: |
          max by (job, instance) (changes(process_start_time_seconds{job=~"hamstream.*"}[30m])) > 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting."
          runbook: docs/alerts.md#hamstreamrestarting

      - alert: HamstreamJobPaused
        expr: max by (job, instance, job_name) (hamstream_job_paused) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.job_name }} on {{ $labels.instance }} waits for a server or a model."
          runbook: docs/alerts.md#hamstreamjobpaused

      - alert: HamstreamKafkaErrors
        expr: sum by (job, instance) (rate(hamstream_kafka_errors_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Kafka calls from {{ $labels.instance }} keep failing."
          runbook: docs/alerts.md#hamstreamkafkaerrors

      - alert: HamstreamRedisErrors
        expr: sum by (job, instance) (rate(hamstream_redis_errors_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Redis calls from {{ $labels.instance }} keep failing."
          runbook: docs/alerts.md#hamstreamrediserrors

      - alert: HamstreamLagging
        expr: |
          sum by (job, job_name) (hamstream_lag_records)
            > 60 * sum by (job, job_name) (rate(hamstream_records_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.job_name }} is more than a minute of work behind."
          runbook: docs/alerts.md#hamstreamlagging

      - alert: HamstreamSlowVerdicts
        expr: |
          histogram_quantile(
            0.99, sum by (job, le) (rate(hamstream_verdict_latency_seconds_bucket[5m]))
          ) > 2.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "More than 1% of verdicts take over 2.5 seconds."
          runbook: docs/alerts.md#hamstreamslowverdicts

      - alert: HamstreamDeadLetters
        # A series starts at its first dead letter, which increase() alone would miss.
        expr: |
          sum by (job, job_name, reason) (
            (hamstream_dead_letters_total unless hamstream_dead_letters_total offset 15m)
            or increase(hamstream_dead_letters_total[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.job_name }} could not use some records ({{ $labels.reason }})."
          runbook: docs/alerts.md#hamstreamdeadletters

      - alert: HamstreamModelStale
        expr: max by (job, instance, reason) (hamstream_model_stale) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot follow the active model ({{ $labels.reason }})."
          runbook: docs/alerts.md#hamstreammodelstale

      - alert: HamstreamModelBehind
        expr: max by (job, instance) (hamstream_model_behind_labels) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} scores without the latest labels."
          runbook: docs/alerts.md#hamstreammodelbehind

      - alert: HamstreamOftenUnsure
        expr: |
          sum by (job) (rate(hamstream_verdicts_total{label="unsure"}[30m]))
            > 0.25 * sum by (job) (rate(hamstream_verdicts_total[30m]))
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "More than a quarter of verdicts are unsure."
          runbook: docs/alerts.md#hamstreamoftenunsure

      # The usual share is the lower of the last day's and that of this hour yesterday.
      - alert: HamstreamVerdictsShifted
        expr: |
          sum by (job, label) (increase(hamstream_verdicts_total{label!="unsure"}[30m]))
            / on (job) group_left () (sum by (job) (increase(hamstream_verdicts_total[30m])) > 200)
          < (
            sum by (job, label) (increase(hamstream_verdicts_total[1d] offset 30m))
              / on (job) group_left sum by (job) (increase(hamstream_verdicts_total[1d] offset 30m))
            > 0.1
          ) / 3
          unless
          sum by (job, label) (increase(hamstream_verdicts_total[30m]))
            / on (job) group_left sum by (job) (increase(hamstream_verdicts_total[30m]))
          >= sum by (job, label) (increase(hamstream_verdicts_total[30m] offset 1d))
            / on (job) group_left sum by (job) (increase(hamstream_verdicts_total[30m] offset 1d))
            / 3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The share of {{ $labels.label }} verdicts is under a third of the usual."
          runbook: docs/alerts.md#hamstreamverdictsshifted

      # In these two, the model's own guess stands in for a verdict that was not found.
      - alert: HamstreamHamLost
        expr: |
          sum by (job) (
            increase(hamstream_reports_total{label="ham", verdict!~"ham|unsure"}[1h])
            or increase(hamstream_unjoined_reports_total{label="ham", predicted!="ham"}[1h])
          ) > 10
            > 0.01 * sum by (job) (increase(hamstream_verdicts_total{label!~"ham|unsure"}[1h]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Users rescue over 1% of the mail that went to Junk."
          runbook: docs/alerts.md#hamstreamhamlost

      - alert: HamstreamSpamMissed
        expr: |
          sum by (job) (
            increase(hamstream_reports_total{label!="ham", verdict=~"ham|unsure"}[1h])
            or increase(hamstream_unjoined_reports_total{label!="ham", predicted="ham"}[1h])
          ) > 10
            > 0.02 * sum by (job) (increase(hamstream_verdicts_total{label=~"ham|unsure"}[1h]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Users report over 2% of delivered mail as spam."
          runbook: docs/alerts.md#hamstreamspammissed

      - alert: HamstreamLabelsHeld
        expr: sum by (job, reason) (increase(hamstream_held_labels_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A limit keeps labels out of the counts ({{ $labels.reason }})."
          runbook: docs/alerts.md#hamstreamlabelsheld

      - alert: HamstreamManyReportersHeld
        expr: max by (job) (hamstream_held_reporters) > 10
        labels: {severity: warning}
        annotations:
          summary: "Labels of over 10 reporters were held in the last hour."
          runbook: docs/alerts.md#hamstreammanyreportersheld

      - alert: HamstreamKnownMailWrong
        expr: max by (job) (hamstream_known_mail_wrong_ratio) > 0.03
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The model has over 3% of the mail wrong that trusted reporters have labelled."
          runbook: docs/alerts.md#hamstreamknownmailwrong

      - alert: HamstreamDoorUnanswered
        expr: |
          sum by (job, door) (
            increase(hamstream_door_mails_total{outcome!~"answered|authenticated"}[10m])
          ) > 10
        labels: {severity: warning}
        annotations:
          summary: "Mail at the {{ $labels.door }} door gets no verdict."
          runbook: docs/alerts.md#hamstreamdoorunanswered

      - alert: HamstreamDoorUnpublished
        expr: sum by (job) (increase(hamstream_door_unpublished_events_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Mail that a door answered was not published."
          runbook: docs/alerts.md#hamstreamdoorunpublished
