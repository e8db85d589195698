# Adds scorers while mail waits.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: hamstream-scorer
spec:
  scaleTargetRef: {name: hamstream-scorer}
  minReplicaCount: 2 # never 0: the scorers themselves report the lag
  maxReplicaCount: 12 # the partitions of the events topic
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Each change is a rebalance, and lag is near zero whenever there are enough scorers.
        scaleDown:
          stabilizationWindowSeconds: 900
          policies:
            - {type: Pods, value: 1, periodSeconds: 600}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        query: sum(hamstream_lag_records{job="hamstream", job_name="scorer"})
        threshold: "20000" # waiting mails for each scorer
