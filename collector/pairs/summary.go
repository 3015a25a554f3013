package pairs

import (
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	hostmaintenance "github.com/fabric-exporter/fabric_exporter/internal/maintenance"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// With these, rules need no series of a pair that is sound.
var (
	pairTrouble = describe("probe_trouble", "1 while the pair is faulty or has no verdict, and 0 for 5 minutes after a fault.")
	pairFault   = describe("probe_fault", "For a faulty pair, the share of its pings that is lost, or 1 for any other failure. "+
		"It does not say which end is at fault.")
	pairCorrupt = describe("probe_last_corrupt_timestamp_seconds", "When a payload of the pair last arrived corrupted. It stays for an hour.")
	portRTT     = describe("port_rtt_seconds", "The median of the median round trips of the pairs that start from the port.")
	fewPairs    = describe("port_few_pairs", "The number of pairs behind fabric_port_rtt_seconds, while it is under three. "+
		"So few cannot tell a slow port from a slow peer.")
	probedPeers = describe("host_probed_peers", "Hosts that this one probes. About as many probe it.")
	judgedPairs = describe("host_judged_pairs", "Pairs of this host that have a verdict.")
)

const (
	corruptShown = time.Hour
	enoughPairs  = 3
)

// collectTrouble is called inside the monitor's Inspect.
func (p *Pair) collectTrouble(out *metrics, now time.Time) {
	s := p.state
	is, lately := s.Troubled(now)
	corrupt := now.Sub(s.CorruptAt) < corruptShown
	if !lately && !corrupt {
		return
	}
	l := p.labels.pair.with("prober", p.collector.mesh.Host)
	if corrupt {
		out.timestamp(pairCorrupt, l, s.CorruptAt)
	}
	if f := s.Fault(); f.Cause != "" {
		if f.LossRatio == 0 {
			f.LossRatio = 1
		}
		out.add(pairFault, l.with("cause", string(f.Cause)), f.LossRatio)
	}
	if f := s.Failure; is && f != nil {
		l = l.with("reason", string(f.Reason), "side", string(f.Side))
	}
	out.flag(pairTrouble, l.with("state", string(s.State)), is)
}

// summarize gives the figures of whole ports, and of the host.
func (c *Collector) summarize(out *metrics, pairs []*fabric.Pair) {
	if c.mesh.Host == "" {
		return
	}
	type scoped struct {
		modulePort
		scope fabric.Scope
	}
	medians, counts := map[scoped][]float64{}, map[modulePort]int{}
	peers, muted, judged := map[string]bool{}, map[string]bool{c.mesh.Host: true}, 0
	for _, p := range pairs {
		peers[p.Peer] = true
		if p.HasVerdict() {
			judged++
		}
		if recent := p.RTT.Recent(); recent != nil {
			key := scoped{modulePort{p.Module, p.Port}, p.Scope}
			medians[key] = append(medians[key], recent.Quantile(0.5).Seconds())
			counts[key.modulePort]++
		}
		if !muted[p.Peer] && hostmaintenance.Labelled(c.mesh.PeerLabels[p.Target]) {
			muted[p.Peer] = true
			out.add(alarmMuted, labels("peer", p.Peer), 0)
		}
	}
	of := func(module string, port spec.PortID) labelSet { return portLabels(port).with("module", module) }
	for key, values := range medians {
		slices.Sort(values)
		out.add(portRTT, of(key.module, key.id).with("scope", string(key.scope)), (values[(len(values)-1)/2]+values[len(values)/2])/2)
	}
	for key, n := range counts {
		if n < enoughPairs {
			out.add(fewPairs, of(key.module, key.id), float64(n))
		}
	}
	own := labels("peer", c.mesh.Host)
	out.add(probedPeers, own, float64(len(peers)))
	out.add(judgedPairs, own, float64(judged))
}
