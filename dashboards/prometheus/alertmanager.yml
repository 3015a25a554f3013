# Generated for fabric_exporter by: go generate ./dashboards
# Copy inhibit_rules into your own file, or give this receiver somewhere to send to.
route:
  receiver: fabric
  group_by: [alertname]
  # Long enough for a cause to arrive after its symptom.
  group_wait: 1m
receivers:
  - name: fabric
inhibit_rules:
  - source_matchers:
      - alertname =~ "FabricRackFailing"
      - rack != ""
    target_matchers:
      - alertname =~ "FabricHostUnreachable|FabricHostFailing|FabricPortDown|FabricPortVanished|FabricPortSilent|FabricMTUBlackHole|FabricPathsFailing|FabricPortLoss|FabricProbesFailing|FabricLatencyRegression|FabricLatencyOutlier|FabricBandwidthRegression|FabricBandwidthOutlier|FabricRDSConnectionDown|FabricRDSProbesFailing|FabricRDSBacklog|FabricRDSResetting"
    equal: [rack]
  - source_matchers:
      - alertname =~ "FabricPortDown|FabricPortVanished"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricHostUnreachable|FabricRDSConnectionDown|FabricRDSProbesFailing|FabricRDSBacklog|FabricRDSResetting|FabricPairsUntested|FabricNothingProbed"
    equal: [peer]
  - source_matchers:
      - alertname =~ "FabricHostUnreachable"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricHostFailing|FabricExporterDown|FabricPortSilent|FabricMTUBlackHole|FabricPathsFailing|FabricPortLoss|FabricProbesFailing|FabricLatencyRegression|FabricLatencyOutlier|FabricBandwidthRegression|FabricBandwidthOutlier|FabricRDSConnectionDown|FabricRDSProbesFailing|FabricRDSBacklog|FabricRDSResetting|FabricPairsUntested|FabricNothingProbed"
    equal: [peer]
  - source_matchers:
      - alertname =~ "FabricHostFailing"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricPortDown|FabricPortVanished|FabricPortSilent|FabricMTUBlackHole|FabricPathsFailing|FabricPortLoss|FabricProbesFailing|FabricLatencyRegression|FabricLatencyOutlier|FabricBandwidthRegression|FabricBandwidthOutlier|FabricRDSConnectionDown|FabricRDSProbesFailing|FabricRDSBacklog|FabricRDSResetting"
    equal: [peer]
  - source_matchers:
      - alertname =~ "FabricPortDown|FabricPortVanished"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricPortFlapping|FabricPhysicalErrors|FabricPortSilent|FabricMTUBlackHole|FabricPathsFailing|FabricPortLoss|FabricProbesFailing|FabricLatencyRegression|FabricLatencyOutlier|FabricBandwidthRegression|FabricBandwidthOutlier"
    equal: [peer, device, port]
  - source_matchers:
      - alertname =~ "FabricPauseStorm"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricPortSilent|FabricMTUBlackHole|FabricPathsFailing|FabricPortLoss|FabricProbesFailing|FabricLatencyRegression|FabricLatencyOutlier|FabricBandwidthRegression|FabricBandwidthOutlier"
    equal: [peer, device, port]
  - source_matchers:
      - alertname =~ "FabricPortFlapping|FabricPhysicalErrors"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricPortLoss|FabricProbesFailing|FabricLatencyRegression|FabricLatencyOutlier|FabricBandwidthRegression|FabricBandwidthOutlier"
    equal: [peer, device, port]
  - source_matchers:
      - alertname =~ "FabricPortSilent|FabricMTUBlackHole|FabricPathsFailing|FabricCorruptPayload"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricPortLoss|FabricProbesFailing|FabricLatencyRegression|FabricLatencyOutlier|FabricBandwidthRegression|FabricBandwidthOutlier"
    equal: [peer, device, port]
  - source_matchers:
      - alertname =~ "FabricPortSilent|FabricMTUBlackHole"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricRDSConnectionDown|FabricRDSProbesFailing|FabricRDSBacklog|FabricRDSResetting"
    equal: [peer]
  - source_matchers:
      - alertname =~ "FabricPortLoss"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricProbesFailing|FabricLatencyRegression|FabricLatencyOutlier|FabricBandwidthRegression|FabricBandwidthOutlier"
    equal: [peer, device, port]
  - source_matchers:
      - alertname =~ "FabricPortRateLow"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricProbesFailing|FabricLatencyRegression|FabricLatencyOutlier|FabricBandwidthRegression|FabricBandwidthOutlier"
    equal: [peer, device, port]
  - source_matchers:
      - alertname =~ "FabricPCIeWidthLow"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricProbesFailing|FabricBandwidthRegression|FabricBandwidthOutlier"
    equal: [peer, device]
  - source_matchers:
      - alertname =~ "FabricLatencyRegression"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricLatencyOutlier"
    equal: [peer, device, port]
  - source_matchers:
      - alertname =~ "FabricBandwidthRegression"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricBandwidthOutlier"
    equal: [peer, device, port]
  - source_matchers:
      - alertname =~ "FabricRDSConnectionDown"
      - address != ""
    target_matchers:
      - alertname =~ "FabricRDSProbesFailing|FabricRDSBacklog"
    equal: [address]
  - source_matchers:
      - alertname =~ "FabricRDSProbesFailing"
      - address != ""
    target_matchers:
      - alertname =~ "FabricRDSBacklog"
    equal: [address]
  - source_matchers:
      - alertname =~ "FabricExporterDown|FabricProbesDenied|FabricExporterResources"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricPairsUntested|FabricNothingProbed"
    equal: [peer]
