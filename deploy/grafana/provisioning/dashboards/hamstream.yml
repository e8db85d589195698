apiVersion: 1
providers:
  - name: hamstream
    type: file
    options:
      path: /etc/grafana/dashboards
