# Values for this project's chart, when node_exporter's pods run the daemon: see node-exporter.yaml.
# It then gives the configuration, the peers' Service and the optional monitoring objects, and no pods.
fullnameOverride: fabric-exporter
sidecarOf:
  app.kubernetes.io/name: prometheus-node-exporter
