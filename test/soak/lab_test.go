//go:build lab

package soak_test

import (
	"fmt"
	"net/http"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/lab"
	"github.com/fabric-exporter/fabric_exporter/test/product"
)

const configFile = "/etc/exporter.yml"

// ownObjects leaves out those of RDS's connections, which are the kernel's and stay.
const ownObjects = `for kind in qp cq mr pd srq cm_id ctx; do printf ' %s %s' $kind "$(rdma resource show $kind | grep -c ' pid ' || true)"; done`

func objectsOf(t *testing.T, a, b *lab.Guest) func() string {
	return func() string { return "a:" + a.MustRun(t, ownObjects) + "\nb:" + b.MustRun(t, ownObjects) }
}

func startInGuest(t *testing.T, g *lab.Guest, n *node, flags string) *lab.Process {
	p := g.MustStart(t, "exec fabric_exporter --config.file "+configFile+" "+flags)
	rig.Eventually(t, func() (bool, string) {
		status, _, err := rig.Fetch(n.url + "/-/ready")
		return status == http.StatusOK, fmt.Sprint(n.name, " is not ready: ", err, p.Output())
	})
	return p
}

// script is a fault that one command in a guest brings on, and another mends.
func script(t *testing.T, g *lab.Guest, do, undo string) func() func() {
	return func() func() {
		g.MustRun(t, do)
		return func() { g.MustRun(t, undo) }
	}
}

func TestLab(t *testing.T) {
	if *duration == 0 {
		t.Skip("make soak runs it")
	}
	program := product.Path(t)
	l := lab.New(t, lab.Options{Rails: 2})
	l.MustPut(t, program)
	guestA, guestB := l.Guest("a"), l.Guest("b")
	for _, g := range l.Guests() {
		g.MustWriteFile(t, configFile,
			"defaults: {qp_timeout: 17}\nlimits: {bandwidth_duty: 1, bandwidth_burst: 1h, pause_file: /run/pause}\nmodules: {ping: {test: ping}}")
	}
	// c, which shares b's guest, is the one that dies.
	a, b, c := &node{"a", guestA.URL(), "a"}, &node{"b", guestB.URL(), "b"}, &node{"c", guestB.SecondURL(), fmt.Sprint("b:", lab.SecondPort)}
	startC := func() *lab.Process {
		return startInGuest(t, guestB, c, fmt.Sprint("--host.name c --web.listen-address :", lab.SecondPort))
	}
	startInGuest(t, guestA, a, "")
	daemonB, daemonC := startInGuest(t, guestB, b, ""), startC()

	queries := append(verbsQueries(), "test=send_lat&rdma_cm=true", "test=read_lat&device=rxe1", "test=write_bw&device=rxe1", "transport=tcp", "transport=tcp&test=send_bw",
		"transport=rds&test=send_lat", "transport=rds&test=send_bw", "transport=rds&test=read_lat", "transport=rds&test=write_bw")
	s := &soak{t: t, stayers: []*node{a, b}, mortal: c, workers: 1, batch: 8, timeout: 15 * time.Second, memory: true,
		errands: slices.Concat(between(a, b, queries...), between(a, c, queries...), between(a, b, "transport=ofi"), []errand{{a, b, "test=ping"}, {b, a, "test=ping&transport=rds"}}),
		checks:  append(between(a, b, "test=read_lat&device=rxe1", "transport=rds&test=send_lat"), errand{a, c, "test=read_lat&device=rxe1"}, errand{a, b, "test=read_lat&device=rxe0"}),
		objects: objectsOf(t, guestA, guestB),
	}
	end := func(signal syscall.Signal) func() func() {
		return func() func() {
			must(t, daemonC.Signal(t.Context(), signal))
			_ = daemonC.Wait(t.Context()) // the signal is its exit code
			return func() { daemonC = startC() }
		}
	}
	inject := func(rail int, f lab.Fault) func() func() {
		return func() func() { return guestB.MustInject(t, rail, f) }
	}
	const longest = 3 * time.Second
	s.faults = []fault{
		{"SIGKILL", false, longest, end(syscall.SIGKILL)},
		{"SIGTERM", false, longest, end(syscall.SIGTERM)},
		{"b frozen", false, longest, script(t, guestB, fmt.Sprint("kill -STOP ", daemonB.PID()), fmt.Sprint("kill -CONT ", daemonB.PID()))},
		{"reloads", false, longest, func() func() { reload(t, a); return func() { reload(t, b) } }},
		{"pause", false, longest, script(t, guestB, "touch /run/pause", "rm /run/pause")},
		{"the clock jumps", false, longest, script(t, guestB, "date -s '-1 day'", "date -s '+1 day'")},
		{"removal", true, longest, script(t, guestB, "timeout 60 rdma link delete rxe1", "rdma link add rxe1 type rxe netdev eth1")},
		{"port flap", true, longest, inject(1, lab.LinkDown())},
		{"silence", true, longest, inject(0, lab.DropRDMA())},
		{"loss", true, longest, inject(0, lab.LossIn(lab.RDMATraffic, 5))},
	}
	s.runFor(*duration)
}
