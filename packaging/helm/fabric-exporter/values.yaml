image:
  # Build packaging/container/Containerfile, and push it where the nodes can pull it.
  repository: fabric-exporter
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

fullnameOverride: ""

# On every node's own network, for Prometheus and for peers.
port: 19879

# The daemon's configuration: see docs/configure.md. The chart adds its Service to peers.dns.
# A change restarts the pods.
config: {}

rdma:
  # A device plugin's resource, such as rdma/hca. It must give the pod every adapter to be probed, and be shared with jobs.
  # Without one, the pod mounts the host's /dev/infiniband, which needs a privileged container.
  resource: ""
  count: 1
  # Lift the memlock limit with CAP_IPC_LOCK. Turn it off where the container runtime sets no limit.
  ipcLock: true

# The host's folder with the pause file. It is mounted at the folder of limits.pause_file.
pauseHostPath: /run/fabric_exporter

# The host's folder with the maintenance file. Set it to /var/lib/fabric_exporter where you run
# "fabric_exporter maintenance" on the nodes. The label maintenance=true in the peer list needs none.
maintenanceHostPath: ""

# A second container that collects each cable's far end, the modules and ACS: see docs/cables.md.
# It runs as root, and gets only the rights of the details that are on.
inventory:
  enabled: false
  # CAP_NET_ADMIN.
  modules: true
  # CAP_SYS_ADMIN.
  acs: false
  # The socket of the node's lldpd, such as /run/lldpd.socket. CAP_DAC_OVERRIDE.
  lldpSocketHostPath: ""
  # /dev/infiniband/umad*: from rdma.resource, which must then include them, or else from the host, in a privileged container.
  infiniband: false
  resources:
    requests: {cpu: 5m, memory: 24Mi}
    limits: {memory: 128Mi}

# There is no CPU limit, because a test that is throttled measures the throttle.
# Keep the memory limit well above limits.max_memory, which is 256MiB by default.
resources:
  requests: {cpu: 20m, memory: 64Mi}
  limits: {memory: 512Mi}

# With TLS or passwords in a web configuration, set httpGet: null and tcpSocket: {port: fabric}.
livenessProbe:
  httpGet: {path: /-/healthy, port: fabric}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /-/ready, port: fabric}
  timeoutSeconds: 5

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65534
  runAsGroup: 65534
  seccompProfile: {type: RuntimeDefault}

nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - {operator: Exists, effect: NoSchedule}
# The chart adds a condition that takes the pod off a node while NVIDIA's network operator reloads its driver.
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
updateStrategy:
  type: RollingUpdate
  rollingUpdate: {maxUnavailable: 10%}

extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# The labels of another chart's pods that run the daemon as a sidecar. With any, this chart makes no DaemonSet.
sidecarOf: {}

# A Deployment that names the faulty links between switches, and serves the fleet page: see docs/links.md.
# On routed RoCE it needs config.paths.trace. With podMonitor.enabled it is scraped too.
fleet:
  enabled: false
  replicas: 1
  port: 19878
  # The rows of a CSV file that names the routers, with the columns address, switch and switch_port.
  routers: ""
  # Such as --client.cert-file and --subnet.file, with the volumes that hold those files.
  extraArgs: []
  extraVolumes: []
  extraVolumeMounts: []
  # With TLS or passwords in a web configuration, set httpGet: null and tcpSocket: {port: fleet}.
  readinessProbe:
    httpGet: {path: /-/ready, port: fleet}
    timeoutSeconds: 5
  # Merged into its PodMonitor's endpoint.
  endpoint:
    interval: 15s
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  # The limit is enough for 10,000 hosts with 8 rails.
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1536Mi}

# These two need the Prometheus Operator. Give them the labels that your Prometheus selects by.
podMonitor:
  enabled: false
  labels: {}
  # lean scrapes only what the rules and dashboards need: about a tenth of the series.
  profile: full
  # Merged into the endpoint: scheme, tlsConfig, basicAuth and so on.
  endpoint:
    interval: 15s
prometheusRule:
  enabled: false
  labels: {}
  # Of the alerts about exporters, which rules.yml has as info. kube-prometheus-stack hides that severity,
  # so a fleet that tests nothing would be silent. Also copy inhibit_rules from files/prometheus/alertmanager.yml.
  exporterSeverity: warning

# A ConfigMap for each dashboard, for Grafana's sidecar.
dashboards:
  enabled: false
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}
