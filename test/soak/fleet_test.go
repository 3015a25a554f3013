package soak_test

import (
	"flag"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

var duration = flag.Duration("duration", 0, "how long to run a soak that is not counted in sessions")

// TestFleet runs accept on four stand-in hosts again and again, while the fleet command watches them.
func TestFleet(t *testing.T) {
	if *duration == 0 {
		t.Skip("make soak runs it")
	}
	const hosts = 4
	cluster := rig.NewClusterOn(t, standin.Options{RoundTrip: 4 * time.Microsecond, Rate: 5 * standin.Gbit})
	var members []*rig.Node
	var nodes []*node
	accept, fleet := []string{"accept", "--duration=200ms", "--config.file", rig.ConfigFile(t, "")}, []string{"--interval=1s"}
	for n := 1; n <= hosts; n++ {
		m := cluster.Start(rig.Member{N: n, Listed: hosts, Devices: rig.Rails(1),
			Config: "modules: {ping: {test: ping, interval: 50ms}}\nlimits: {bandwidth_duty: 1, bandwidth_burst: 1h, max_pollers: 8, pause_file: ''}"})
		members, nodes = append(members, m), append(nodes, &node{m.Host.Name(), m.URL(""), m.Address})
		accept, fleet = append(accept, m.Address), append(fleet, "--peer", m.Address)
	}
	watcher := rig.ServeFleet(t, fleet...)
	first, second, last := members[0], members[1], members[hosts-1]

	s := &soak{t: t, stayers: nodes[:hosts-1], mortal: nodes[hosts-1], watcher: &node{name: "fleet", url: watcher.URL("")},
		workers: 1, batch: 4, timeout: 2 * time.Second, memory: true, commandTime: 4 * time.Second,
		errands: between(nodes[0], nodes[1], "test=read_lat", "test=send_lat"), checks: between(nodes[0], nodes[hosts-1], "test=read_lat"),
		objects: func() string { return fmt.Sprintf("%+v\n%+v", first.Host.Live(), second.Host.Live()) },
		command: &command{"accept", func() (int, string) {
			p := rig.Launch(t, nil, accept...)
			return p.Wait(), p.Output()
		}},
	}
	const brief, long = 200 * time.Millisecond, 3 * time.Second
	s.faults = []fault{
		{"SIGKILL", false, long, func() func() { last.Kill(); return last.Restart }},
		{"a daemon frozen", false, long, freeze(second.Daemon)},
		{"fleet frozen", false, long, freeze(watcher)},
		{"reloads", false, brief, func() func() { reload(t, nodes[0]); return func() { reload(t, s.watcher) } }},
		{"a call fails", false, brief, func() func() { return first.Host.Fail(standin.CreateCQ, syscall.ENOMEM) }},
		{"a call hangs", false, long, func() func() { return second.Host.Hang(standin.CreateQP) }},
		{"port flap", true, brief, func() func() { first.Host.Port().Down(); return first.Host.Port().Up }},
		{"silence", true, long, impair(second.Host, standin.Faults{DropAll: true})},
		{"loss", true, long, impair(last.Host, standin.Faults{DropShare: 0.1})},
	}
	s.runFor(*duration)
}
