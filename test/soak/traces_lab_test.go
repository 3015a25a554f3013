//go:build lab

package soak_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/lab"
	"github.com/fabric-exporter/fabric_exporter/test/product"
)

// TestTraces has two daemons trace their flows through real routers, 20 times as often as by default, while links break and routes change.
func TestTraces(t *testing.T) {
	if *duration == 0 {
		t.Skip("make soak runs it")
	}
	const config = lab.RoutedConfig + `peers: {static: [a, b]}
exclude_devices: [rxe0]
modules: {ping: {test: ping, interval: 50ms}}
paths: {trace: true, interval: 50ms}
`
	program := product.Path(t)
	l := lab.New(t, lab.Options{Hosts: 3, Rails: 2, RDS: lab.RDSNone})
	routers, err := l.Route(t.Context())
	must(t, err)
	guestA, guestB := l.Guest("a"), l.Guest("b")
	a, b := &node{"a", guestA.URL(), "a"}, &node{"b", guestB.URL(), "b"}
	for _, g := range []*lab.Guest{guestA, guestB} {
		must(t, g.Put(t.Context(), program))
		g.MustWriteFile(t, configFile, config)
	}
	startInGuest(t, guestA, a, "")
	daemonB := startInGuest(t, guestB, b, "")
	watcher := rig.ServeFleet(t, "--interval=1s", "--peer", strings.TrimPrefix(a.url, "http://"), "--peer", strings.TrimPrefix(b.url, "http://"))
	allTraced := func() {
		const legs = 2 * 16 * 2 // each host has 16 flows, out and back
		rig.Await(t, watcher.URL("/metrics"), "all paths", func(m rig.Metrics) bool { return m.Is(legs, "fabric_fleet_flows", "traced=true") })
	}
	allTraced()

	s := &soak{t: t, stayers: []*node{a, b}, watcher: &node{name: "fleet", url: watcher.URL("")},
		workers: 1, batch: 2, timeout: 15 * time.Second, memory: true, commandTime: 3 * time.Second,
		errands: between(a, b, "test=read_lat"), checks: between(a, b, "test=read_lat"), objects: objectsOf(t, guestA, guestB),
		command: &command{"probe --trace", func() (int, string) {
			output, _ := guestA.Run(t.Context(), "code=0; fabric_exporter probe b --trace --flows 4 --config.file "+configFile+" || code=$?; echo $code")
			lines := strings.Split(strings.TrimSpace(output), "\n")
			code, err := strconv.Atoi(lines[len(lines)-1])
			if err != nil {
				return -1, output
			}
			return code, output
		}},
	}
	random := rand.New(rand.NewPCG(chosenSeed(), 1))
	drop := func(percent float64) func() func() {
		return func() func() {
			links := lab.RouterLinks()
			undo, err := routers.Drop(t.Context(), links[random.IntN(len(links))], percent, 0)
			must(t, err)
			return func() { must(t, undo(context.Background())) }
		}
	}
	const longest = 5 * time.Second
	s.faults = []fault{
		{"b frozen", false, longest, script(t, guestB, fmt.Sprint("kill -STOP ", daemonB.PID()), fmt.Sprint("kill -CONT ", daemonB.PID()))},
		{"fleet frozen", false, longest, freeze(watcher)},
		{"reloads", false, longest, func() func() { reload(t, a); return func() { reload(t, b) } }},
		{"new routes", false, longest, func() func() {
			must(t, routers.Rehash(t.Context(), "leaf1", 1+random.IntN(1000)))
			return func() { must(t, routers.Rehash(t.Context(), "leaf2", 1+random.IntN(1000))) }
		}},
		{"a dead link", true, longest, drop(100)},
		{"a lossy link", true, longest, drop(20)},
	}
	s.runFor(*duration)
	allTraced()
}
