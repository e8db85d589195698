# Give all the processes of one deployment the same job name, and start it with "hamstream":
# the alerts and the dashboard group by it.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: hamstream
    static_configs:
      - targets: ["hamstream:9464"] # the service's name in deploy/compose.yml
