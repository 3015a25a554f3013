package rules

import (
	"slices"
	"strings"
)

// The alerts.
const (
	hostUnreachable     = "FabricHostUnreachable"
	hostFailing         = "FabricHostFailing"
	rackFailing         = "FabricRackFailing"
	switchLoss          = "FabricSwitchLoss"
	portDown            = "FabricPortDown"
	portVanished        = "FabricPortVanished"
	portSilent          = "FabricPortSilent"
	portLoss            = "FabricPortLoss"
	mtuBlackHole        = "FabricMTUBlackHole"
	pathsFailing        = "FabricPathsFailing"
	corruptPayload      = "FabricCorruptPayload"
	probesFailing       = "FabricProbesFailing"
	portFlapping        = "FabricPortFlapping"
	portRateLow         = "FabricPortRateLow"
	pcieWidthLow        = "FabricPCIeWidthLow"
	physicalErrors      = "FabricPhysicalErrors"
	pauseStorm          = "FabricPauseStorm"
	deviceStuck         = "FabricDeviceStuck"
	latencyRegression   = "FabricLatencyRegression"
	latencyOutlier      = "FabricLatencyOutlier"
	fleetLatency        = "FabricFleetLatencyRegression"
	bandwidthRegression = "FabricBandwidthRegression"
	bandwidthOutlier    = "FabricBandwidthOutlier"
	fleetBandwidth      = "FabricFleetBandwidthRegression"
	rdsDown             = "FabricRDSConnectionDown"
	rdsFailing          = "FabricRDSProbesFailing"
	rdsBacklog          = "FabricRDSBacklog"
	rdsResetting        = "FabricRDSResetting"
	exporterDown        = "FabricExporterDown"
	probesDenied        = "FabricProbesDenied"
	exporterResources   = "FabricExporterResources"
	pairsUntested       = "FabricPairsUntested"
	reloadFailed        = "FabricReloadFailed"
	discoveryFailing    = "FabricDiscoveryFailing"
	nothingProbed       = "FabricNothingProbed"
)

// Inhibition is one of Alertmanager's inhibit_rules.
type Inhibition struct {
	Source []string `yaml:"source_matchers"`
	Target []string `yaml:"target_matchers"`
	Equal  []string `yaml:"equal,flow"`
}

// Inhibitions has each cause hide its symptoms.
func Inhibitions() []Inhibition {
	hide := func(equal string, causes []string, symptoms ...[]string) Inhibition {
		labels := strings.Split(equal, ", ")
		matcher := func(names []string) string { return `alertname =~ "` + strings.Join(names, "|") + `"` }
		// Alertmanager takes two missing labels as equal.
		return Inhibition{Source: []string{matcher(causes), labels[0] + ` != ""`}, Target: []string{matcher(slices.Concat(symptoms...))}, Equal: labels}
	}
	type of = []string
	var (
		gone     = of{portDown, portVanished}
		dropping = of{portSilent, mtuBlackHole, pathsFailing}
		lossy    = of{portLoss, probesFailing}
		narrow   = of{bandwidthRegression, bandwidthOutlier}
		slow     = append(of{latencyRegression, latencyOutlier}, narrow...)
		rds      = of{rdsDown, rdsFailing, rdsBacklog, rdsResetting}
		blind    = of{pairsUntested, nothingProbed}
	)
	return []Inhibition{
		hide("rack", of{rackFailing}, of{hostUnreachable, hostFailing}, gone, dropping, lossy, slow, rds),
		// A host that can still say that its port is down is not dead.
		hide("peer", gone, of{hostUnreachable}, rds, blind),
		hide("peer", of{hostUnreachable}, of{hostFailing, exporterDown}, dropping, lossy, slow, rds, blind),
		hide("peer", of{hostFailing}, gone, dropping, lossy, slow, rds),
		hide(port, gone, of{portFlapping, physicalErrors}, dropping, lossy, slow),
		hide(port, of{pauseStorm}, dropping, lossy, slow),
		hide(port, of{portFlapping, physicalErrors}, lossy, slow),
		hide(port, slices.Concat(dropping, of{corruptPayload}), lossy, slow),
		hide("peer", of{portSilent, mtuBlackHole}, rds),
		hide(port, of{portLoss}, of{probesFailing}, slow),
		hide(port, of{portRateLow}, of{probesFailing}, slow),
		hide("peer, device", of{pcieWidthLow}, of{probesFailing}, narrow),
		hide(port, of{latencyRegression}, of{latencyOutlier}),
		hide(port, of{bandwidthRegression}, of{bandwidthOutlier}),
		hide("address", of{rdsDown}, of{rdsFailing, rdsBacklog}),
		hide("address", of{rdsFailing}, of{rdsBacklog}),
		hide("peer", of{exporterDown, probesDenied, exporterResources}, blind),
	}
}
