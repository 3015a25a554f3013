# Generated for fabric_exporter by: go generate ./dashboards
# Copy scrape_configs into your prometheus.yml. Replace gpu001 with one of your hosts.
scrape_configs:
  # Continuous probes and the hosts' statistics. The rules and dashboards need only this job.
  - job_name: fabric_exporter
    scrape_interval: 15s
    scrape_timeout: 10s
    # Only what the rules and dashboards need: about a tenth of the series.
    params: {profile: [lean]}
    # Any exporter's /sd lists the fleet. Any other discovery, or a static list, serves as well.
    http_sd_configs:
      - url: http://gpu001:19879/sd
