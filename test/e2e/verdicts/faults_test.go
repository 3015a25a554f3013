package verdicts_test

import (
	"maps"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

func TestLossIsNamedWithItsDirection(t *testing.T) {
	for name, c := range map[string]struct {
		way       standin.Direction
		faults    standin.Faults
		cause     fabric.Cause
		direction fabric.Direction
	}{
		"5% in":      {standin.In, standin.Faults{DropShare: 0.05}, fabric.Loss, fabric.In},
		"5% out":     {standin.Out, standin.Faults{DropShare: 0.05}, fabric.Loss, fabric.Out},
		"silent in":  {standin.In, standin.Faults{DropAll: true}, fabric.NoAnswer, fabric.In},
		"silent out": {standin.Out, standin.Faults{DropAll: true}, fabric.NoAnswer, fabric.Out},
		"black hole": {standin.In, standin.Faults{DropOver: 1000}, fabric.MTU, fabric.In},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, 4, pings, nil)
			f.awaitHealth(t)
			f[0].Host.Port().SetFaults(c.way, c.faults)
			awaitFault(t, f[0], c.cause, c.direction)
			awaitWitness(t, f[1], f[0], c.cause)
			m := scrape(t, f[0])
			m.Promtool(t)
			const lost = "fabric_port_pings_lost_total"
			if all, named := m.Sum(lost), m.Sum(lost, "direction="+string(c.direction)); named == 0 || named != all {
				t.Errorf("of %g lost, %g have the direction", all, named)
			}
			f[0].Host.Port().SetFaults(c.way, standin.Faults{})
			r := await(t, f[0], "the repair", rig.AllHealthy)
			if len(r.Incidents) != 1 || r.Incidents[0].Cause != c.cause || r.Incidents[0].End.IsZero() || r.Incidents[0].Host != "gpu001" {
				t.Errorf("the incidents are %v", r.Incidents)
			}
			f[1:].neverBlamed(t)
		})
	}
}

func TestABlockedPortIsSeenAtBothEndsAndStopsNoOtherPriority(t *testing.T) {
	f := start(t, 3, "modules: {jobs: {test: ping, interval: 50ms, dscp: 26}, other: {test: ping, interval: 50ms}}\n", nil)
	f.awaitHealth(t)
	f[0].Host.Port().SetFaults(standin.Out, standin.Faults{Paused: standin.Priority(3)})
	awaitFault(t, f[0], fabric.Blocked, fabric.Out)
	awaitWitness(t, f[1], f[0], fabric.Blocked)
	for _, n := range f[:2] {
		morePings(t, n, 100)
		m := scrape(t, n)
		rig.Equal(t, "whether the other priority passes", m.Is(1, "fabric_probe_success", "module=other"), true)
		rig.Equal(t, "the other priority's loss", m.Sum("fabric_probe_pings_lost_total", "module=other"), 0)
		rig.Equal(t, "whether a pair of the paused one fails", slices.Contains(m.Values("fabric_probe_success", "module=jobs"), 0), true)
	}
	f[0].Host.Port().SetFaults(standin.Out, standin.Faults{})
	f.awaitHealth(t)
	f[1:].neverBlamed(t)
}

func TestAPortThatLosesItsAddress(t *testing.T) {
	f := start(t, 3, pings+"defaults: {gid_index: 3, peer_gid_index: 3}\n", nil)
	f.awaitHealth(t)
	link := f[0].Host.Port()
	gids := link.Settings().GIDs
	link.Update(func(p *standin.Port) {
		maps.DeleteFunc(p.GIDs, func(index int, _ standin.GID) bool { return index >= 2 })
	})
	awaitFault(t, f[0], fabric.NoAddress, fabric.Both)
	awaitWitness(t, f[1], f[0], fabric.NoAddress)
	rig.Equal(t, "whether the prober keeps the pair", scrape(t, f[1]).Is(0, "fabric_probe_success", "peer=gpu001"), true)
	link.Update(func(p *standin.Port) { p.GIDs = gids })
	f.awaitHealth(t)
	f[1:].neverBlamed(t)
}

func TestAnAdapterThatVanishesOrIsExcluded(t *testing.T) {
	f := start(t, 3, pings, func(m *rig.Member) { m.Devices = rig.Rails(2) })
	f.awaitHealth(t)
	f[0].Host.Device("mlx5_0").Remove()
	awaitFault(t, f[0], fabric.Vanished, fabric.Both)
	awaitWitness(t, f[1], f[0], fabric.Vanished)
	f[0].Host.Device("mlx5_0").Restore()
	f.awaitHealth(t)

	reload(t, f[2], pings+"exclude_devices: [mlx5_1]\n")
	r := await(t, f[1], "a skipped pair", func(r fabric.Report) bool {
		return slices.ContainsFunc(r.Pairs, func(p fabric.PairReport) bool { return p.State == fabric.Skipped })
	})
	if len(r.PeerFaults) > 0 || len(rig.Report(t, f[2].URL("")).Ports) != 1 {
		t.Errorf("an excluded port is missed: %+v", r.PeerFaults)
	}
	f[1:].neverBlamed(t)
}

func TestASlowPortIsComparedWithItsPeers(t *testing.T) {
	f := start(t, 4, pings, nil)
	f.awaitHealth(t)
	f[0].Host.Port().SetFaults(standin.In, standin.Faults{Delay: 40 * time.Microsecond})
	v := awaitFault(t, f[0], fabric.Latency, fabric.Unknown)
	rig.Within(t, "its round trip over its peers'", v.RTT/v.PeersRTT, 8, 13)
	f[1:].neverBlamed(t)
}

func TestADaemonThatIsKilledOrFrozenPutsNoPortAtFault(t *testing.T) {
	f := start(t, 3, pings, nil)
	f.awaitHealth(t)
	for i, pause := range []time.Duration{300 * time.Millisecond, 1100 * time.Millisecond, 3500 * time.Millisecond} {
		f[i].Signal(syscall.SIGSTOP)
		time.Sleep(pause)
		f[i].Signal(syscall.SIGCONT)
		morePings(t, f[i], 60)
		f.neverBlamed(t) // before its own record goes with it
		f[i].Kill()
		time.Sleep(pause)
		f[i].Restart()
		f.awaitHealth(t)
	}
	for _, n := range f {
		morePings(t, n, 100)
		if r := rig.Report(t, n.URL("")); len(r.Incidents) > 0 {
			t.Errorf("%s has %v", r.Host, r.Incidents)
		}
	}
}

func TestAFlowKeepsItsIdentityWhenThePairReconnects(t *testing.T) {
	f := start(t, 2, pings, func(m *rig.Member) { m.Listed *= 2 - m.N }) // only the first host pings
	prober, responder := f[0], f[1]
	fleet{prober}.awaitHealth(t)
	before := prober.Host.Records()
	const flow = 5
	responder.Host.Port().SetFaults(standin.In, standin.Faults{DropFlowLabel: uint32(before.AHs[flow].Path.FlowLabel)})
	lost := uint64(0)
	for range 2 {
		r := await(t, prober, "loss on one flow", func(r fabric.Report) bool { return r.Pairs[0].Pings.Lost >= lost+4 })
		lossy := r.Pairs[0].LossyFlows
		if len(lossy) != 1 || lossy[0].Flow != flow || lossy[0].LostOut != lossy[0].Lost {
			t.Fatalf("the lossy flows are %+v", lossy)
		}
		responder.Restart()
		morePings(t, prober, 40)
		lost = rig.Report(t, prober.URL("")).Pairs[0].Pings.Lost
	}
	after := prober.Host.Records()
	rig.Equal(t, "the QPs that were made", len(after.QPs), len(before.QPs))
	rig.Equal(t, "whether the pair has reconnected", len(after.AHs) > len(before.AHs), true)
}
