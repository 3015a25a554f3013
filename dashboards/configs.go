package dashboards

const header = "# Generated for fabric_exporter by: go generate ./dashboards\n"

// alertmanager takes the two waits.
const alertmanager = `# Copy inhibit_rules into your own file, or give this receiver somewhere to send to.
route:
  receiver: fabric
  group_by: [alertname]
  # Long enough for a cause to arrive after its symptom.
  group_wait: %s
  # A second port with the same alert joins the first one's group, and waits for this.
  group_interval: %s
receivers:
  - name: fabric
`

// scrape takes the interval, the timeout and the lines that choose a profile.
const scrape = `# Copy scrape_configs into your prometheus.yml. Replace gpu001 with one of your hosts.
scrape_configs:
  # Continuous probes and the hosts' statistics. The rules and dashboards need only this job.
  - job_name: fabric_exporter
    scrape_interval: %s
    scrape_timeout: %s
%s    # Any exporter's /sd lists the fleet. Any other discovery, or a static list, serves as well.
    http_sd_configs:
      - url: http://gpu001:19879/sd
`

// scrapeFleet takes the interval and the timeout.
const scrapeFleet = `# Copy scrape_configs into your prometheus.yml. Replace admin1 with the host that runs "fabric_exporter fleet".
scrape_configs:
  # The faulty links and switches. List a second copy too, if you run one: the rules take each fault once.
  - job_name: fabric_fleet
    scrape_interval: %s
    scrape_timeout: %s
    static_configs:
      - targets: ["admin1:19878"]
`

const scrapeProbe = `# Copy scrape_configs into your prometheus.yml. Replace gpu001 and gpu002 with your hosts.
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
`

const leanProfile = `    # Only what the rules and dashboards need: about a tenth of the series.
    params: {profile: [lean]}
`
