package shapes_test

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/product"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

var everyPort = flag.Bool("every-port", false, "give each port of a shape's first host each fault, and not one port for each")

// fault is a way to break a port.
type fault struct {
	name        string
	cause       fabric.Cause
	beforeStart bool
	set         func(l *standin.Link, broken bool)
}

func silence(l *standin.Link, broken bool) {
	l.SetFaults(standin.In, standin.Faults{DropAll: broken})
	l.SetFaults(standin.Out, standin.Faults{DropAll: broken})
}

func takeDown(l *standin.Link, broken bool) {
	if broken {
		l.Down()
	} else {
		l.Up()
	}
}

var faults = []fault{
	{"silent", fabric.NoAnswer, false, silence},
	{"silent before the start", fabric.NoAnswer, true, silence},
	{"down before the start", fabric.Down, true, takeDown},
	{"down", fabric.Down, false, takeDown},
}

func TestShapes(t *testing.T) {
	t.Parallel()
	// They mostly wait, so more run at once than there are cores.
	var all sync.WaitGroup
	turns := make(chan struct{}, 6)
	for _, name := range slices.Sorted(maps.Keys(shapes)) {
		turns <- struct{}{}
		all.Go(func() {
			defer func() { <-turns }()
			t.Run(name, func(t *testing.T) { testShape(t, shapes[name]) })
		})
	}
	all.Wait()
}

func testShape(t *testing.T, s shape) {
	f := newFleet(t, s)
	f.restart(func() {})
	leftOut := map[spec.LeftOut]int{}
	for _, p := range f.awaitHealth()[0].LeftOut {
		leftOut[p.Reason]++
	}
	if !maps.Equal(leftOut, s.leftOut) {
		t.Errorf("left out: %v, want %v", leftOut, s.leftOut)
	}
	peer := f.nodes[1].Address
	f.run("probe", peer, "-n", "5")
	if !s.mixed {
		f.run("probe", peer, "-n", "5", "--device", "all")
	}
	if text := f.doctor(peer); !strings.Contains(text, " reaches ") || (len(s.leftOut) > 0 && !strings.Contains(text, "left out") && !strings.Contains(text, "never cabled")) {
		t.Errorf("doctor does not say which ports reach which, and which are left out:\n%s", text)
	}

	// A host that has no like cannot tell a link that never came up from a spare port, so the second host's are broken.
	ports := slices.DeleteFunc(slices.Clone(f.cabled), func(p cabledPort) bool { return p.Host != f.nodes[1].Host.Name() })
	for i, fault := range faults {
		for n, port := range ports {
			if !*everyPort && (n != i%len(ports) || fault.name == "down") {
				continue
			}
			t.Logf("%s is %s", port.Endpoint, fault.name)
			f.breakPort(port, fault, s.direct, i+n == 0)
		}
	}
}

func (f *fleet) breakPort(port cabledPort, fault fault, direct, running bool) {
	ends := slices.DeleteFunc(slices.Clone(f.cabled), func(p cabledPort) bool {
		return p.Endpoint != port.Endpoint && (!direct || p.link.Settings().Network != port.link.Settings().Network)
	})
	var broken []fabric.Endpoint
	for _, end := range ends {
		broken = append(broken, end.Endpoint)
	}
	set := func(to bool) {
		for _, end := range ends {
			fault.set(end.link, to)
		}
	}
	defer set(false)
	switch {
	case fault.beforeStart:
		f.restart(func() { set(true) })
	case running:
		set(true)
	default:
		f.restart(func() {})
		f.awaitHealth()
		set(true)
	}
	f.await(fault.cause, broken...)
}

func TestARailThatWasDeadBeforeTheStart(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shapes["HGX B200"])
	setRail := func(dead bool) {
		for _, p := range f.cabled {
			silence(p.link, dead && p.Device == "mlx5_5")
		}
	}
	f.restart(func() { setRail(true) })
	for _, n := range f.nodes {
		rig.AwaitReport(t, n.URL(""), "a warning for the dead rail alone", func(r fabric.Report) bool {
			return len(r.Ports) == 2 && r.Ports[0].Healthy != nil && r.Ports[1].Healthy == nil && r.Ports[1].ReachesNobody && len(r.LeftOut) == 4
		})
	}
	_, page, _ := rig.Fetch(f.nodes[0].URL("/"))
	for _, want := range []string{"No peer is reached from mlx5_5/1 of this host", "are left out: each reaches no other host"} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %q", want)
		}
	}

	first := f.nodes[0]
	if p := first.Launch("probe", f.nodes[1].Address, "--device", "all", "-n", "5"); p.Wait() != 1 {
		t.Errorf("acceptance does not fail:\n%s", p.Output())
	}
	rig.WriteFile(t, first.Config, config+"expect: {ports: 2}")
	first.Signal(syscall.SIGHUP)
	rig.AwaitReport(t, first.URL(""), "the fault that expect makes of it", func(r fabric.Report) bool { return r.Ports[1].Cause == fabric.NoAnswer })

	setRail(false)
	for _, n := range f.nodes {
		rig.AwaitReport(t, n.URL(""), "the mended rail", rig.AllHealthy)
	}
}

func TestAHostOfTheFirstReleaseAmongB200s(t *testing.T) {
	t.Parallel()
	const hosts = 4
	cluster, nodes := rig.NewCluster(t), make([]*rig.Node, hosts)
	for i := range nodes {
		m := rig.Member{N: i + 1, Listed: hosts, Devices: standin.HGXB200(2), Config: config}
		if i == 0 {
			m.Program = product.FirstRelease(t)
		}
		nodes[i] = cluster.Add(m)
	}
	silence(nodes[0].Host.Device("mlx5_5").Port(1), true)
	for _, n := range nodes {
		n.Restart()
	}
	rig.Eventually(t, func() (bool, string) {
		var reports []fabric.Report
		for _, n := range nodes[1:] {
			reports = append(reports, rig.Report(t, n.URL("")))
		}
		suspects := fabric.Blame(reports)
		sound := !slices.ContainsFunc(reports, func(r fabric.Report) bool { return !rig.AllHealthy(r) || len(r.LeftOut) != 4 })
		return sound && len(suspects) == 1 && suspects[0].Ports[0].String() == "gpu001 mlx5_5/1", fmt.Sprint(suspects)
	})
}
