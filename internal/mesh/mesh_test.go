package mesh

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/mesh/discovery"
	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/rdsinfo"
)

func TestSeriesDoNotGrowWithTheFleet(t *testing.T) {
	counts := map[int]bool{}
	for _, hosts := range []int{100, 10_000} {
		synctest.Test(t, func(t *testing.T) {
			b := start(t, Options{}, rails(8), fmt.Sprintf("peers: {static: [a, 'n[2-%d]']}", hosts))
			pass(3 * time.Second)
			b.expect(128, "fabric_probe_success", "} 1")
			b.expect(0, "fabric_probe_", `peer="a"`)
			b.expect(1, "fabric_mesh_host_listed 1")
			n := len(b.series("fabric_probe_"))
			if counts[n] = true; n > 2500 || len(counts) > 1 {
				t.Errorf("%d hosts: fabric_probe_* series: %v", hosts, counts)
			}
			t.Logf("%d hosts: %d fabric_probe_* series", hosts, n)
			if peers := len(b.series("fabric_peer_info")); peers <= 16 || peers > 64 {
				t.Errorf("8 rails lead to %d peers", peers)
			}
			b.with(func() {
				if len(b.peers) != hosts || b.self != "a" {
					t.Errorf("the agent has %d peers, and the name %q", len(b.peers), b.self)
				}
			})
		})
	}
}

func TestModulesChoosePortsAndPeers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "hosts")
		write := func(text string) {
			if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		write("a rack=r1\nn[1-9] rack=r1\nm[1-500] rack=r2\ncell[1-3] role=storage")
		ports := rails(3)
		ports[2].State, ports[2].WasActive = spec.StateDown, false
		b := start(t, Options{}, ports, "peers: {fanout: 2, files: "+path+`}
modules:
  all:    {interval: 5s}
  one:    {interval: 5s, device: d1}
  absent: {interval: 5s, device: d2}
  cells:  {interval: 5s, transport: tcp, match: {role: storage}}
  nobody: {interval: 5s, match: {role: typo}}
  asked:  {test: write_bw}`)
		pass(3 * time.Second)
		b.expect(4, "fabric_probe_success", `module="all"`)
		b.expect(2, "fabric_probe_success", `module="all"`, `scope="rack"`)
		b.expect(2, "fabric_probe_success", `module="one"`, `{device="d1"`)
		b.expect(2, `fabric_probe_success{module="cells",peer="cell`)
		b.expect(8, "fabric_probe_success")
		b.expect(2, "fabric_mesh_pairs", "} 0")
		b.expect(6, "fabric_module_info")
		b.expect(1, `fabric_host_info{host_rack="r1",peer="a"} 1`)
		if n := b.Snapshot().Notices; len(n) != 2 || n[0] != (Notice{Problem: NoMatchingPort, Module: "absent"}) || n[1] != (Notice{Problem: NoMatchingPeer, Module: "nobody"}) {
			t.Errorf("notices: %q", n)
		}

		write("a\nb[")
		pass(3 * time.Second)
		b.expect(8, "fabric_probe_success")
		b.expect(1, `fabric_discovery_success{kind="files"`, "} 0")
		write("a\nb")
		pass(6 * time.Second)
		b.expect(3, "fabric_probe_success", `peer="b"`)
		b.expect(0, `peer="cell`)
		b.expect(1, `fabric_discovery_success{kind="files"`, "} 1")
	})
}

func TestReloadKeepsPairs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := start(t, Options{}, rails(1), "peers: {static: [b, c]}")
		b.with(func() { b.takes = 5 * time.Second })
		pass(4 * time.Second) // each read_lat is in mid-probe
		before := b.series("fabric_probe_pings_total", `peer="b"`)
		b.Apply(parse(t, "peers: {static: [b, d]}"))
		b.expect(1, before[0])
		b.expect(0, `peer="c"`)
		pass(4 * time.Second)
		b.expect(1, "fabric_probe_runs_total", `module="read_lat"`, `peer="b"`, "} 1")
		if runs, pings := b.calls(); len(runs) != 3 || len(pings) != 3 {
			t.Errorf("%d runs and %d pings were started, want one each for b, c and d", len(runs), len(pings))
		}

		before = b.series("fabric_probe_pings_total", `peer="b"`)
		b.Apply(parse(t, "peers: {static: b}\nmodules: {ping: {interval: 100ms, dscp: 26}}"))
		pass(time.Second)
		b.expect(1, before[0])
		b.expect(0, "read_lat")
		if _, pings := b.calls(); len(pings) != 4 || pings[3].Spec.DSCP.Value != 26 {
			t.Errorf("pings: %+v", pings)
		}
		// The fake fails every run that is cancelled.
		b.expect(0, "fabric_probe_failures_total")
		if r := b.Snapshot().Report; len(r.Incidents)+len(r.Outages) > 0 {
			t.Errorf("incidents: %+v", r)
		}
	})
}

func TestPortsComeAndGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := start(t, Options{}, nil, "peers: {static: 'n[1-99]', fanout: 2}")
		b.changePorts(nil, spec.Fail(spec.Unsupported, spec.SideLocal, "Install libibverbs."))
		pass(5 * time.Minute)
		b.expect(1, "fabric_mesh_ports 0")
		b.expect(1, `fabric_mesh_no_ports_info{reason="unsupported"} 1`)
		b.expect(0, "fabric_probe_")
		if n := b.logged("Install libibverbs."); n != 1 {
			t.Errorf("logged %d times", n)
		}

		b.changePorts(rails(2), nil)
		pass(3 * time.Second)
		b.expect(8, "fabric_probe_success", "} 1")
		b.expect(0, "fabric_mesh_no_ports_info")
		b.changePorts(nil, spec.Fail(spec.Resources, spec.SideLocal, "Too many open files."))
		b.expect(8, "fabric_probe_success", "} 1")

		down := rails(1)
		down[0].State, down[0].Rail = spec.StateDown, "roce-0"
		b.failWith(spec.PortDown, spec.SideLocal)
		b.changePorts(down, nil)
		pass(3 * time.Second)
		b.expect(4, "fabric_probe_success", `peer_device="d0"`, "} 0")
		b.expect(0, "fabric_probe_", `device="d1"`)
		b.expect(1, `fabric_port_fault{cause="down",device="d0",port="1"} 1`)
		b.expect(1, `fabric_port_fault{cause="vanished",device="d1",port="1"} 1`)
	})
}

func TestPeerWithoutTheRailIsSkipped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := start(t, Options{}, rails(2), "peers: {static: b}")
		b.with(func() {
			b.fail = func(r probe.Request) *spec.Failure {
				return map[string]*spec.Failure{"d1": spec.Fail(spec.NoDevice, spec.SidePeer, "advice").WithCause(spec.NoSharedRail)}[r.Spec.Device.Value]
			}
		})
		pass(time.Minute)
		b.expect(0, "fabric_probe_", `"d1"`)
		if s := b.Snapshot(); s.Pairs[0].State != fabric.Passing || s.Pairs[2].State != fabric.Skipped || len(s.Report.Incidents)+len(s.Report.Outages) > 0 {
			t.Errorf("%+v", s)
		}
		b.mend()
		pass(time.Minute)
		b.expect(4, "fabric_probe_success", "} 1")
	})
}

func TestRDSConnectionsArePinged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		row := rdsinfo.Connection{Local: netip.MustParseAddr("192.0.2.1"), Remote: netip.MustParseAddr("192.0.2.2"), Transport: "infiniband"}
		other := row
		other.TOS = rdsinfo.Optional[uint8]{Value: 4, Valid: true}
		read := func() ([]rdsinfo.Connection, error) { return []rdsinfo.Connection{row, other}, nil }
		b := start(t, Options{Discovery: discovery.Options{Connections: read}}, rails(1), "peers: {rds_connections: true}")
		pass(3 * time.Second)
		b.expect(2, "fabric_probe_success")
		b.expect(1, `fabric_probe_success{local="192.0.2.1",module="rds_connections",peer="192.0.2.2",remote="192.0.2.2",tos="4"} 1`)
		b.with(func() {
			if s := b.pings[0].Spec; len(b.peers) > 0 || s.Source.Value != row.Local || s.PeerAddress.Value != row.Remote || s.RDSTransport.Value != spec.RDSOverRDMA {
				t.Errorf("peers %v, spec %v", b.peers, s.Values())
			}
		})
	})
}

func TestSnapshot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := start(t, Options{}, rails(1), "peers: {static: 'n[1-60]-ib', fanout: 60}\nmodules: {ping: {interval: 100ms}}")
		pass(2 * time.Second)
		b.with(func() {
			b.fail = func(r probe.Request) *spec.Failure {
				return map[string]*spec.Failure{"n1-ib": spec.Fail(spec.NoAnswer, spec.SidePath, "Look at the switch.")}[r.Target.Host]
			}
		})
		pass(3 * time.Second)
		b.failWith(spec.Busy, spec.SidePeer)
		pass(time.Second)
		p := b.Snapshot().Pairs[0]
		if p.Peer != "n1" || p.State != fabric.Failing || p.Failure.Advice != "Look at the switch." || p.Deferred.Reason != spec.Busy || p.Ends.PeerPort.Device != "d0" {
			t.Errorf("%+v", p)
		}
		b.failWith(spec.AgentUnreachable, spec.SidePeer)
		pass(5 * time.Second)
		b.mend()
		pass(100 * time.Second)
		s := b.Snapshot()
		if p := s.Pairs[0]; p.State != fabric.Passing || p.Failure != nil || len(p.History) != fabric.HistoryLength || p.History[0].RTT != 2*time.Microsecond {
			t.Errorf("%+v", p)
		}
		if r := s.Report; len(r.Outages) != 60 || r.Outages[0].Reason != spec.AgentUnreachable || r.Outages[0].End.IsZero() {
			t.Errorf("outages: %+v", r.Outages)
		}
		if n := b.logged("A pair is failing"); n != 1 {
			t.Errorf("logged %d times", n)
		}
	})
}

// BenchmarkPlan is all that a change of the list costs a host with 8 ports and 10,000 peers.
func BenchmarkPlan(b *testing.B) {
	c := parse(b, "peers: {static: 'gpu[00001-10000]'}")
	o := Options{Name: "gpu05000"}
	listing := Discover(b.Context(), c, o)
	for b.Loop() {
		listing.Self = o.identity().find(listing.Peers, nil)
		if p := makePlan(c, o.Name, listing, localPorts{ports: rails(8)}, nil); len(p.jobs) != 128 {
			b.Fatal(len(p.jobs))
		}
	}
}

func TestAPortThatVanishesIsRemembered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := start(t, Options{}, rails(3), "peers: {static: b}")
		expect := func(ports int, vanished string) {
			t.Helper()
			pass(time.Second)
			all := b.Snapshot().Report.Ports
			var gone []spec.PortID
			for _, v := range all {
				if v.Cause == fabric.Vanished {
					gone = append(gone, v.ID())
				}
			}
			if len(all)-len(gone) != ports || fmt.Sprint(gone) != vanished {
				t.Errorf("%d ports, of which %v have vanished; want %d more than %s", len(all), gone, ports, vanished)
			}
		}
		expect(3, "[]")
		b.changePorts(rails(2), nil)
		expect(2, "[d2/1]")
		b.changePorts(nil, spec.Fail(spec.NoDevice, spec.SideLocal, "None."))
		expect(0, "[d0/1 d1/1 d2/1]")
		back := rails(1)
		back[0].State, back[0].WasActive = spec.StateDown, false
		for range 2 {
			b.changePorts(back, nil)
			expect(1, "[d1/1 d2/1]")
		}
		b.Apply(parse(t, "exclude_devices: ['*2']"))
		expect(1, "[d1/1]")
	})
}

// An alert fires for a scheduled module without pairs.
func TestAHostThatOnlyPingsItsRDSConnectionsHasNoIdleModule(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		none := func() ([]rdsinfo.Connection, error) { return nil, nil }
		b := start(t, Options{Discovery: discovery.Options{Connections: none}}, nil, "peers: {rds_connections: true}")
		pass(time.Second)
		b.expect(1, "fabric_mesh_pairs{")
		b.expect(1, `fabric_mesh_pairs{module="rds_connections"}`)
		if notices := b.Snapshot().Notices; len(notices) > 0 {
			t.Error(notices)
		}
		b.Apply(parse(t, "peers: {rds_connections: true, static: b}"))
		pass(time.Second)
		b.expect(3, "fabric_mesh_pairs{")
	})
}
