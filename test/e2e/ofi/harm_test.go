//go:build lab

package ofi

import (
	"fmt"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/lab"
)

// underWay starts a long test from a to b, and returns once its round trips have begun.
// Setup has what the duration leaves of the timeout, and takes seconds under emulation.
func underWay(t *testing.T, a, b *lab.Guest) *lab.Process {
	t.Helper()
	const packets, beyondConnecting = "rcvd_pkts", 40
	before := b.MustHWCounters(t, 0)[packets]
	command := a.MustStart(t, "exec fabric_exporter probe b --json --transport ofi --duration 8s --timeout 20s")
	rig.Eventually(t, func() (bool, string) {
		if command.Exited() {
			t.Fatalf("the test ended before it could be harmed: %s", command.Output())
		}
		return b.MustHWCounters(t, 0)[packets] > before+beyondConnecting, command.Output()
	})
	return command
}

// signalAll includes libfabric's helper, which would go on with the test beside a frozen parent.
func signalAll(t *testing.T, g *lab.Guest, p *lab.Process, signal string) {
	t.Helper()
	g.MustRun(t, fmt.Sprintf("kill -%s %d $(cat /proc/%[2]d/task/*/children)", signal, p.PID()))
}

func awaitResources(t *testing.T, g *lab.Guest, want lab.Resources) {
	t.Helper()
	rig.Eventually(t, func() (bool, string) {
		left := g.MustResources(t, 0)
		return left == want, fmt.Sprintf("%s had %+v before the probes, and has %+v", g.Name(), want, left)
	})
}

// harmInMidTest freezes and kills each end while the verbs provider holds queue pairs, and leaves b with no daemon.
// The other steps of a session are the same for every provider, and are tested over tcp.
func harmInMidTest(t *testing.T, a, b *lab.Guest, daemon *lab.Process, idle lab.Resources) {
	unused := a.MustResources(t, 0)
	blamesThePeer := func(command *lab.Process) {
		t.Helper()
		_ = command.Wait(t.Context()) // the result tells more
		if r := rig.Results(t, command.Output())[0]; r.Reason != "agent_unreachable" {
			t.Errorf("%+v", r)
		}
		awaitResources(t, a, unused)
	}

	command := underWay(t, a, b)
	signalAll(t, a, command, "STOP")
	awaitResources(t, b, idle)
	a.MustRun(t, fmt.Sprintf("kill -CONT $(cat /proc/%d/task/*/children); kill -KILL %[1]d", command.PID()))
	awaitResources(t, a, unused) // the helper ends with its parent

	command = underWay(t, a, b)
	signalAll(t, b, daemon, "STOP")
	blamesThePeer(command)
	signalAll(t, b, daemon, "CONT")
	awaitResources(t, b, idle)

	command = underWay(t, a, b)
	signalAll(t, a, command, "KILL")
	awaitResources(t, b, idle)

	command = underWay(t, a, b)
	b.MustRun(t, fmt.Sprint("kill -KILL ", daemon.PID()))
	blamesThePeer(command)
	awaitResources(t, b, unused)
}
