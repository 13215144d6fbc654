# A Prometheus on the daemon's machine. docs/alerts.md has the lines for one elsewhere.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # The rules know the job by this name.
  - job_name: reckon
    # A target's own label "cluster" would otherwise displace reckon's.
    honor_labels: true
    static_configs:
      - targets: ["127.0.0.1:9440"] # list standby daemons too

  # It takes this in the cluster file: etcd: {args: {listen-metrics-urls: "http://0.0.0.0:2381"}}
  - job_name: etcd
    http_sd_configs:
      - url: http://127.0.0.1:9440/api/v1/clusters/prod/targets
        refresh_interval: 30s
