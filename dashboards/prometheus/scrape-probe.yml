# Generated for fabric_exporter by: go generate ./dashboards
# Copy scrape_configs into your prometheus.yml. Replace gpu001 and gpu002 with your hosts.
scrape_configs:
  # One probe at each scrape, from gpu001 to each target.
  - job_name: fabric_probe
    metrics_path: /probe
    scrape_interval: 1m
    scrape_timeout: 10s
    params:
      test: [read_lat]
    static_configs:
      - targets: [gpu002]
    relabel_configs:
      - source_labels: [__address__]
        target_label: __param_target
      - source_labels: [__address__]
        target_label: target
      - target_label: __address__
        replacement: gpu001:19879
