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
	linkLoss            = "FabricLinkLoss"
	switchFailing       = "FabricSwitchFailing"
	portDown            = "FabricPortDown"
	portVanished        = "FabricPortVanished"
	portSilent          = "FabricPortSilent"
	portLoss            = "FabricPortLoss"
	portLightLoss       = "FabricPortLightLoss"
	portBursts          = "FabricPortBursts"
	portBlackout        = "FabricPortBlackout"
	portBlocked         = "FabricPortBlocked"
	portNoAddress       = "FabricPortNoAddress"
	portUnjudged        = "FabricPortUnjudged"
	portsMissing        = "FabricPortsMissing"
	mtuBlackHole        = "FabricMTUBlackHole"
	pathsFailing        = "FabricPathsFailing"
	corruptPayload      = "FabricCorruptPayload"
	probesFailing       = "FabricProbesFailing"
	portFlapping        = "FabricPortFlapping"
	portRateLow         = "FabricPortRateLow"
	pcieWidthLow        = "FabricPCIeWidthLow"
	physicalErrors      = "FabricPhysicalErrors"
	linkDegrading       = "FabricLinkDegrading"
	pcieSpeedLow        = "FabricPCIeSpeedLow"
	miswired            = "FabricMiswired"
	settingsDrift       = "FabricSettingsDrift"
	cableSourceFailing  = "FabricCableSourceFailing"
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
	rdsReaderStuck      = "FabricRDSReaderStuck"
	exporterDown        = "FabricExporterDown"
	probesDenied        = "FabricProbesDenied"
	exporterResources   = "FabricExporterResources"
	pairsUntested       = "FabricPairsUntested"
	reloadFailed        = "FabricReloadFailed"
	discoveryFailing    = "FabricDiscoveryFailing"
	nothingProbed       = "FabricNothingProbed"
	exporterTooOld      = "FabricExporterTooOld"
	peerListStale       = "FabricPeerListStale"
	pausedLong          = "FabricPauseFileForgotten"
	maintenanceOverlong = "FabricMaintenanceOverlong"
)

// Inhibition is one of Alertmanager's inhibit_rules.
type Inhibition struct {
	Source []string `yaml:"source_matchers"`
	Target []string `yaml:"target_matchers"`
	Equal  []string `yaml:"equal,flow,omitempty"`
}

// Inhibitions has each cause hide its symptoms. Alertmanager lets a hidden alert hide others, so a cycle would hide them all.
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
		dropping = of{portNoAddress, portBlocked, portSilent, mtuBlackHole, pathsFailing}
		light    = of{portBlackout, portLightLoss, portUnjudged, probesFailing}
		lossy    = append(of{portLoss, portBursts}, light...)
		narrow   = of{bandwidthRegression, bandwidthOutlier}
		slow     = append(of{latencyRegression, latencyOutlier}, narrow...)
		rds      = of{rdsDown, rdsFailing, rdsBacklog, rdsResetting}
		damaged  = of{linkDegrading, physicalErrors}
		blind    = of{pairsUntested, nothingProbed}
	)
	// A rack that has lost one rail explains nothing on its other rails, nor a whole host.
	wholeRack := hide("rack", of{rackFailing}, of{hostUnreachable, hostFailing}, slow, rds)
	wholeRack.Source = append(wholeRack.Source, `extent = "hosts"`)
	// The vague alert is one for the whole fleet, and has no label in common with anything.
	named := Inhibition{Source: []string{`alertname =~ "` + linkLoss + "|" + switchFailing + `"`}, Target: []string{`alertname =~ "` + switchLoss + `"`}}
	return []Inhibition{
		named,
		hide("failing_switch", of{switchFailing}, of{linkLoss}),
		wholeRack,
		hide("rack, rail", of{rackFailing}, gone, dropping, lossy),
		// A host that can still say what is wrong with its ports is not dead.
		hide("peer", of{hostFailing}, of{hostUnreachable, portsMissing}, gone, dropping, lossy, slow, rds, blind),
		hide("peer", gone, of{hostUnreachable, portsMissing}, rds, blind),
		hide("peer", of{portNoAddress}, of{hostUnreachable}, blind),
		hide("peer", of{hostUnreachable}, of{exporterDown, portBlocked, portSilent, mtuBlackHole, pathsFailing}, lossy, slow, rds, blind),
		hide(port, gone, of{portFlapping}, damaged, dropping, lossy, slow),
		hide(port, of{pauseStorm}, dropping, lossy, slow),
		hide(port, of{portFlapping}, damaged, lossy, slow),
		// An alert about loss has the physical evidence in its summary.
		hide(port, slices.Concat(dropping, of{portLoss, portBursts, portLightLoss, portRateLow}), damaged),
		hide(port, of{linkDegrading}, of{physicalErrors}),
		hide(port, damaged, slow),
		hide(port, of{portNoAddress, portBlocked}, of{portSilent}),
		hide(port, slices.Concat(dropping, of{corruptPayload}), lossy, slow),
		hide("peer", of{portNoAddress, portBlocked, portSilent, mtuBlackHole}, rds),
		hide(port, of{portBursts}, of{portLoss}, light, slow),
		hide(port, of{portLoss}, light, slow),
		hide(port, of{portRateLow}, of{probesFailing}, slow),
		hide("peer", of{portRateLow, mtuBlackHole}, of{portsMissing}),
		hide("peer, device", of{pcieWidthLow, pcieSpeedLow}, of{probesFailing}, narrow),
		hide("peer, device", of{deviceStuck}, of{portUnjudged}),
		hide(port, of{latencyRegression}, of{latencyOutlier}),
		hide(port, of{bandwidthRegression}, of{bandwidthOutlier}),
		hide("address", of{rdsDown}, of{rdsFailing, rdsBacklog}),
		hide("address", of{rdsFailing}, of{rdsBacklog}),
		hide("peer", of{rdsReaderStuck}, of{rdsBacklog}),
		hide("peer", of{exporterDown, probesDenied, exporterResources}, blind),
	}
}
