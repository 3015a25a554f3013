# Generated for fabric_exporter by: go generate ./dashboards
# Copy scrape_configs into your prometheus.yml. Replace admin1 with the host that runs "fabric_exporter fleet".
scrape_configs:
  # The faulty links and switches. List a second copy too, if you run one: the rules take each fault once.
  - job_name: fabric_fleet
    scrape_interval: 15s
    scrape_timeout: 10s
    static_configs:
      - targets: ["admin1:19878"]
