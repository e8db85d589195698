apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: hamstream
spec:
  # Makes job="hamstream", which the alerts and the dashboard expect.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {app.kubernetes.io/name: hamstream}
  podMetricsEndpoints:
    - {port: metrics, interval: 15s}
