package shapes_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

// config leaves out read_lat, whose polling would starve other daemons of the two cores, and keeps under any memlock limit.
const config = "modules: {ping: {test: ping, interval: 200ms}}\nlimits: {max_memory: 1MiB}\n"

type fleet struct {
	t       *testing.T
	cluster rig.Cluster
	nodes   []*rig.Node
	// cabled has the ports that are part of the fabric.
	cabled []cabledPort
}

type cabledPort struct {
	fabric.Endpoint
	link *standin.Link
}

func newFleet(t *testing.T, s shape) *fleet {
	f := &fleet{t: t, cluster: rig.NewCluster(t)}
	for n := 1; n <= s.hosts; n++ {
		devices := s.devices(n)
		node := f.cluster.Add(rig.Member{N: n, Listed: s.hosts, Devices: devices, Config: config})
		f.nodes = append(f.nodes, node)
		for i, adapter := range node.Host.Devices() {
			for number := 1; number <= len(devices[i].Ports) && !devices[i].VirtualFunction; number++ {
				link := adapter.Port(number)
				if p := link.Settings(); p.State == standin.Active && p.Network != standin.Private && !p.NoGIDTable {
					f.cabled = append(f.cabled, cabledPort{fabric.EndpointAt(node.Host.Name(), spec.PortID{Device: adapter.Name(), Number: number}), link})
				}
			}
		}
	}
	return f
}

// restart stops every daemon before it calls meanwhile, so that none learns anything from an earlier one.
func (f *fleet) restart(meanwhile func()) {
	for _, n := range f.nodes {
		if n.Daemon != nil {
			n.Kill()
		}
	}
	meanwhile()
	for _, n := range f.nodes {
		n.Restart()
	}
}

func (f *fleet) reports() (reports []fabric.Report) {
	for _, n := range f.nodes {
		reports = append(reports, rig.Report(f.t, n.URL("")))
	}
	return reports
}

// await waits until Blame names exactly the broken ports, and all the other cabled ones are healthy. It then wants that no other was ever blamed.
func (f *fleet) await(cause fabric.Cause, broken ...fabric.Endpoint) (reports []fabric.Report) {
	f.t.Helper()
	rig.Eventually(f.t, func() (bool, string) {
		reports = f.reports()
		var named, healthy, judged []fabric.Endpoint
		for _, s := range fabric.Blame(reports) {
			if s.Cause != cause {
				return false, fmt.Sprintf("%v has the cause %s, want %q for %v", s.Ports, s.Cause, cause, broken)
			}
			named = append(named, s.Ports...)
		}
		for _, r := range reports {
			for _, v := range r.Ports {
				judged = append(judged, fabric.EndpointAt(r.Host, v.ID()))
				if v.Healthy != nil && *v.Healthy {
					healthy = append(healthy, fabric.EndpointAt(r.Host, v.ID()))
				}
			}
		}
		slices.SortFunc(named, fabric.Endpoint.Compare)
		done := slices.Equal(slices.Compact(named), broken) && len(judged) == len(f.cabled) && len(healthy)+len(broken) == len(f.cabled)
		return done, fmt.Sprintf("named %v, want %v as %q. Of %d cabled ports, %d are judged and these healthy: %v", named, broken, cause, len(f.cabled), len(judged), healthy)
	})
	for _, r := range reports {
		for _, i := range r.Incidents {
			if !slices.Contains(broken, i.Endpoint) && (i.Subject == fabric.OwnPort || len(broken) == 0) {
				f.t.Errorf("with %v broken, %s has had: %s", broken, r.Host, i)
			}
		}
	}
	return reports
}

// awaitHealth also waits until each pair passes or is skipped.
func (f *fleet) awaitHealth() []fabric.Report {
	f.t.Helper()
	for _, n := range f.nodes {
		rig.AwaitReport(f.t, n.URL(""), "every pair to pass", func(r fabric.Report) bool {
			return len(r.Pairs) > 0 && !slices.ContainsFunc(r.Pairs, func(p fabric.PairReport) bool { return p.State != fabric.Passing && p.State != fabric.Skipped })
		})
	}
	return f.await("")
}

// run wants a command on the first host to exit with 0.
func (f *fleet) run(args ...string) string {
	f.t.Helper()
	p := f.nodes[0].Launch(args...)
	if code := p.Wait(); code != 0 {
		f.t.Errorf("%q exits with %d:\n%s", args, code, p.Output())
	}
	return p.Output()
}

func (f *fleet) doctor(args ...string) string {
	f.t.Helper()
	first := f.nodes[0]
	args = append([]string{"doctor", "--host.name", first.Host.Name(), "--path.sysfs", first.Host.Sysfs(), "--web.listen-address", first.Address}, args...)
	for _, n := range f.nodes {
		args = append(args, "--peer", n.Address)
	}
	return f.run(args...)
}
