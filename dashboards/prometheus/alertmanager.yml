# Generated for fabric_exporter by: go generate ./dashboards
# Copy inhibit_rules into your own file, or give this receiver somewhere to send to.
route:
  receiver: fabric
  group_by: [alertname]
  # Long enough for a cause to arrive after its symptom.
  group_wait: 25s
  # A second port with the same alert joins the first one's group, and waits for this.
  group_interval: 30s
receivers:
  - name: fabric
inhibit_rules:
  - source_matchers:
      - alertname =~ "FabricLinkLoss|FabricSwitchFailing"
    target_matchers:
      - alertname =~ "FabricSwitchLoss"
  - source_matchers:
      - alertname =~ "FabricSwitchFailing"
      - failing_switch != ""
    target_matchers:
      - alertname =~ "FabricLinkLoss"
    equal: [failing_switch]
  - source_matchers:
      - alertname =~ "FabricRackFailing"
      - rack != ""
      - extent = "hosts"
    target_matchers:
      - alertname =~ "FabricHostUnreachable|FabricHostFailing|FabricLatencyRegression|FabricLatencyOutlier|FabricBandwidthRegression|FabricBandwidthOutlier|FabricRDSConnectionDown|FabricRDSProbesFailing|FabricRDSBacklog|FabricRDSResetting"
    equal: [rack]
  - source_matchers:
      - alertname =~ "FabricRackFailing"
      - rack != ""
    target_matchers:
      - alertname =~ "FabricPortDown|FabricPortVanished|FabricPortNoAddress|FabricPortBlocked|FabricPortSilent|FabricMTUBlackHole|FabricPathsFailing|FabricPortLoss|FabricPortBursts|FabricPortBlackout|FabricPortLightLoss|FabricPortUnjudged|FabricProbesFailing"
    equal: [rack, rail]
  - source_matchers:
      - alertname =~ "FabricHostFailing"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricHostUnreachable|FabricPortsMissing|FabricPortDown|FabricPortVanished|FabricPortNoAddress|FabricPortBlocked|FabricPortSilent|FabricMTUBlackHole|FabricPathsFailing|FabricPortLoss|FabricPortBursts|FabricPortBlackout|FabricPortLightLoss|FabricPortUnjudged|FabricProbesFailing|FabricLatencyRegression|FabricLatencyOutlier|FabricBandwidthRegression|FabricBandwidthOutlier|FabricRDSConnectionDown|FabricRDSProbesFailing|FabricRDSBacklog|FabricRDSResetting|FabricPairsUntested|FabricNothingProbed"
    equal: [peer]
  - source_matchers:
      - alertname =~ "FabricPortDown|FabricPortVanished"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricHostUnreachable|FabricPortsMissing|FabricRDSConnectionDown|FabricRDSProbesFailing|FabricRDSBacklog|FabricRDSResetting|FabricPairsUntested|FabricNothingProbed"
    equal: [peer]
  - source_matchers:
      - alertname =~ "FabricPortNoAddress"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricHostUnreachable|FabricPairsUntested|FabricNothingProbed"
    equal: [peer]
  - source_matchers:
      - alertname =~ "FabricHostUnreachable"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricExporterDown|FabricPortBlocked|FabricPortSilent|FabricMTUBlackHole|FabricPathsFailing|FabricPortLoss|FabricPortBursts|FabricPortBlackout|FabricPortLightLoss|FabricPortUnjudged|FabricProbesFailing|FabricLatencyRegression|FabricLatencyOutlier|FabricBandwidthRegression|FabricBandwidthOutlier|FabricRDSConnectionDown|FabricRDSProbesFailing|FabricRDSBacklog|FabricRDSResetting|FabricPairsUntested|FabricNothingProbed"
    equal: [peer]
  - source_matchers:
      - alertname =~ "FabricPortDown|FabricPortVanished"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricPortFlapping|FabricLinkDegrading|FabricPhysicalErrors|FabricPortNoAddress|FabricPortBlocked|FabricPortSilent|FabricMTUBlackHole|FabricPathsFailing|FabricPortLoss|FabricPortBursts|FabricPortBlackout|FabricPortLightLoss|FabricPortUnjudged|FabricProbesFailing|FabricLatencyRegression|FabricLatencyOutlier|FabricBandwidthRegression|FabricBandwidthOutlier"
    equal: [peer, device, port]
  - source_matchers:
      - alertname =~ "FabricPauseStorm"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricPortNoAddress|FabricPortBlocked|FabricPortSilent|FabricMTUBlackHole|FabricPathsFailing|FabricPortLoss|FabricPortBursts|FabricPortBlackout|FabricPortLightLoss|FabricPortUnjudged|FabricProbesFailing|FabricLatencyRegression|FabricLatencyOutlier|FabricBandwidthRegression|FabricBandwidthOutlier"
    equal: [peer, device, port]
  - source_matchers:
      - alertname =~ "FabricPortFlapping"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricLinkDegrading|FabricPhysicalErrors|FabricPortLoss|FabricPortBursts|FabricPortBlackout|FabricPortLightLoss|FabricPortUnjudged|FabricProbesFailing|FabricLatencyRegression|FabricLatencyOutlier|FabricBandwidthRegression|FabricBandwidthOutlier"
    equal: [peer, device, port]
  - source_matchers:
      - alertname =~ "FabricPortNoAddress|FabricPortBlocked|FabricPortSilent|FabricMTUBlackHole|FabricPathsFailing|FabricPortLoss|FabricPortBursts|FabricPortLightLoss|FabricPortRateLow"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricLinkDegrading|FabricPhysicalErrors"
    equal: [peer, device, port]
  - source_matchers:
      - alertname =~ "FabricLinkDegrading"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricPhysicalErrors"
    equal: [peer, device, port]
  - source_matchers:
      - alertname =~ "FabricLinkDegrading|FabricPhysicalErrors"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricLatencyRegression|FabricLatencyOutlier|FabricBandwidthRegression|FabricBandwidthOutlier"
    equal: [peer, device, port]
  - source_matchers:
      - alertname =~ "FabricPortNoAddress|FabricPortBlocked"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricPortSilent"
    equal: [peer, device, port]
  - source_matchers:
      - alertname =~ "FabricPortNoAddress|FabricPortBlocked|FabricPortSilent|FabricMTUBlackHole|FabricPathsFailing|FabricCorruptPayload"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricPortLoss|FabricPortBursts|FabricPortBlackout|FabricPortLightLoss|FabricPortUnjudged|FabricProbesFailing|FabricLatencyRegression|FabricLatencyOutlier|FabricBandwidthRegression|FabricBandwidthOutlier"
    equal: [peer, device, port]
  - source_matchers:
      - alertname =~ "FabricPortNoAddress|FabricPortBlocked|FabricPortSilent|FabricMTUBlackHole"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricRDSConnectionDown|FabricRDSProbesFailing|FabricRDSBacklog|FabricRDSResetting"
    equal: [peer]
  - source_matchers:
      - alertname =~ "FabricPortBursts"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricPortLoss|FabricPortBlackout|FabricPortLightLoss|FabricPortUnjudged|FabricProbesFailing|FabricLatencyRegression|FabricLatencyOutlier|FabricBandwidthRegression|FabricBandwidthOutlier"
    equal: [peer, device, port]
  - source_matchers:
      - alertname =~ "FabricPortLoss"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricPortBlackout|FabricPortLightLoss|FabricPortUnjudged|FabricProbesFailing|FabricLatencyRegression|FabricLatencyOutlier|FabricBandwidthRegression|FabricBandwidthOutlier"
    equal: [peer, device, port]
  - source_matchers:
      - alertname =~ "FabricPortRateLow"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricProbesFailing|FabricLatencyRegression|FabricLatencyOutlier|FabricBandwidthRegression|FabricBandwidthOutlier"
    equal: [peer, device, port]
  - source_matchers:
      - alertname =~ "FabricPortRateLow|FabricMTUBlackHole"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricPortsMissing"
    equal: [peer]
  - source_matchers:
      - alertname =~ "FabricPCIeWidthLow|FabricPCIeSpeedLow"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricProbesFailing|FabricBandwidthRegression|FabricBandwidthOutlier"
    equal: [peer, device]
  - source_matchers:
      - alertname =~ "FabricDeviceStuck"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricPortUnjudged"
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
      - alertname =~ "FabricRDSReaderStuck"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricRDSBacklog"
    equal: [peer]
  - source_matchers:
      - alertname =~ "FabricExporterDown|FabricProbesDenied|FabricExporterResources"
      - peer != ""
    target_matchers:
      - alertname =~ "FabricPairsUntested|FabricNothingProbed"
    equal: [peer]
