package hostset_test

import (
	"flag"
	"slices"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/hostset"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/product"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

var repeats = flag.Int("repeats", 1, "how often a healthy fleet is checked and accepted")

func TestAHealthyFleetIsBlamedForNothing(t *testing.T) {
	f := shape{hosts: 4, rails: 2, probing: true, maintenance: true}.start(t)
	f.awaitHealth(t)
	verdicts := map[string]int{}
	for range *repeats {
		verdicts["check "+string(f.ask(t, "check").blamesNobody().Verdict)]++
		verdicts["accept "+string(f.ask(t, "accept", "--duration=200ms").blamesNobody().Verdict)]++
	}
	t.Log(verdicts)
	rig.Equal(t, "the text", f.text(t, 0, "check"), "Fit for a job: yes\nDrain: none\n")
}

// The daemons have no verdicts here, so all that is found comes from the command's own pings and comparisons.
func TestCheckNamesEachFaultOnItsPortAlone(t *testing.T) {
	t.Parallel()
	f := shape{hosts: 9, rails: 2, change: func(m *rig.Member) {
		for i := range m.Devices {
			m.Devices[i].Ports[0].Rate = 400 * standin.Gbit
		}
		switch m.N {
		case 3:
			m.Devices[1].Ports[0].Rate = 200 * standin.Gbit
		case 4:
			m.Devices[0].Ports[0].MTU = 1024
		case 9:
			m.Devices = m.Devices[:1]
		}
	}}.start(t)
	f.port(1, 0).SetFaults(standin.In, standin.Faults{DropShare: 0.02})
	f.port(2, 1).SetFaults(standin.Out, standin.Faults{DropAll: true})
	f.port(5, 1).Down()
	f.port(6, 0).SetFaults(standin.In, standin.Faults{CorruptShare: 0.1, CorruptAt: -1})
	f.port(7, 0).SetFaults(standin.Out, standin.Faults{DropOver: 512})
	o := f.ask(t, "check").is(hostset.Fail, "gpu001 gpu002 gpu003 gpu004 gpu005 gpu006 gpu007 gpu009",
		"gpu001 mlx5_0/1 loss", "gpu002 mlx5_1/1 no_answer", "gpu003 mlx5_1/1 rate", "gpu004 mlx5_0/1 mtu", "gpu005 mlx5_1/1 down",
		"gpu006 mlx5_0/1 corrupt", "gpu007 mlx5_0/1 mtu", "gpu009 mlx5_1/1 missing")
	if !t.Failed() {
		rig.Equal(t, "the direction of the loss", o.Findings[0].Direction, fabric.In)
		rig.Within(t, "the loss", o.Findings[0].LossRatio, 0.01, 0.03)
	}
	contains(t, f.text(t, 1, "check"), "Fit for a job: no\n", "gpu003 mlx5_1/1  runs at 200 Gbit/s, and its peers at 400 Gbit/s", "\nDrain: gpu[001-007,009]\n")
}

func TestCheckTakesTheDaemonsVerdictsAndSparesASharedFault(t *testing.T) {
	t.Parallel()
	f := shape{hosts: 4, rails: 2, probing: true}.start(t)
	f.awaitHealth(t)
	f.port(2, 1).SetFaults(standin.Out, standin.Faults{DropShare: 0.1})
	rig.AwaitReport(t, f[1].URL(""), "loss", func(r fabric.Report) bool { return r.Ports[1].AtFault() })
	f.ask(t, "check").is(hostset.Fail, "gpu002", "gpu002 mlx5_1/1 loss")
	f[1:2].ask(t, "check").is(hostset.Fail, "gpu002", "gpu002 mlx5_1/1 loss")
	slices.Delete(slices.Clone(f), 1, 2).ask(t, "check").is(hostset.Pass, "")

	f.ask(t, "check", "--self", "--host.name=gpu002").is(hostset.Fail, "gpu002", "gpu002 mlx5_1/1 loss")
	f.ask(t, "check", "--self", "--host.name=gpu001").is(hostset.Pass, "")

	for n := range 3 {
		f.port(n+1, 0).Down()
		rig.AwaitReport(t, f[n].URL(""), "down", func(r fabric.Report) bool { return r.Ports[0].Cause == fabric.Down })
	}
	f.ask(t, "check").is(hostset.Fail, "gpu002", "gpu001 mlx5_0/1 down", "gpu002 mlx5_0/1 down", "gpu002 mlx5_1/1 loss", "gpu003 mlx5_0/1 down")
	contains(t, f.ask(t, "check", "--self", "--host.name=gpu001").is(hostset.Unknown, "").output, "as most of its peers do")
}

func TestAHostThatCannotBeAskedIsNeverAPass(t *testing.T) {
	t.Parallel()
	f := shape{hosts: 5, rails: 1, change: func(m *rig.Member) {
		switch m.N {
		case 3:
			m.Program, m.Args = product.FirstRelease(t), nil
		case 4:
			hash, _ := bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)
			m.Args = append(m.Args, "--web.config.file", rig.ConfigFile(t, "basic_auth_users: {user: "+string(hash)+"}"))
		}
	}}.start(t)
	f[4].Kill()
	for _, command := range []string{"check", "explain"} {
		o := f.ask(t, command).is(hostset.Unknown, "")
		contains(t, o.output, f[2].Address+`","reason":"It runs the first release`, f[3].Address+`","reason":"It asks for credentials`,
			f[4].Address+`","reason":"It refuses connections`)
	}
	contains(t, f.text(t, 2, "check"), "Fit for a job: cannot tell\n", "Not judged: "+f[4].Address+": It refuses connections")
	f.ask(t, "check", "--self", "--host.name=gpu001").is(hostset.Pass, "")
}

func infiniBand(network func(n int) string, state standin.PortState) func(*rig.Member) {
	return func(m *rig.Member) {
		d := standin.MLX5InfiniBand()
		d.Ports[0].Network = network(m.N)
		if m.N == 1 {
			d.Ports[0].State = state
		}
		m.Devices = []standin.Device{d}
	}
}

func TestAPortThatWaitsForItsSubnetManagerAtBootCannotBeJudgedYet(t *testing.T) {
	t.Parallel()
	f := shape{hosts: 3, probing: true, config: "expect: {ports: 1}\n", change: infiniBand(func(int) string { return "" }, standin.Init)}.start(t)
	f[1:].awaitHealth(t)
	rig.AwaitReport(t, f[0].URL(""), "a verdict", func(r fabric.Report) bool { return r.MissingPorts == 1 })
	contains(t, f.ask(t, "check", "--self", "--host.name=gpu001").is(hostset.Unknown, "").output, "may still be coming up")
	f.ask(t, "check").is(hostset.Unknown, "")
}

func TestANodeOfASmallFabricIsJudgedWithItsOwn(t *testing.T) {
	t.Parallel()
	f := shape{hosts: 7, probing: true, change: infiniBand(func(n int) string { return map[bool]string{true: "small"}[n == 1 || n == 3] },
		standin.Active)}.start(t)
	f.awaitHealth(t)
	// A port is healthy as soon as it answers a peer's pings. The command takes its witnesses from the host's own pairs, which may start later.
	rig.AwaitReport(t, f[0].URL(""), "a passing pair", func(r fabric.Report) bool {
		return slices.ContainsFunc(r.Pairs, func(p fabric.PairReport) bool { return p.State == fabric.Passing })
	})
	f.ask(t, "check", "--self", "--host.name=gpu001").is(hostset.Pass, "")
}

func TestASilentInfiniBandPortIsNamed(t *testing.T) {
	t.Parallel()
	f := shape{hosts: 4, change: infiniBand(func(int) string { return "" }, standin.Active)}.start(t)
	f.ask(t, "check").is(hostset.Pass, "")
	f.port(2, 0).SetFaults(standin.In, standin.Faults{DropAll: true})
	f.ask(t, "check").is(hostset.Fail, "gpu002", "gpu002 mlx5_0/1 no_answer")
	f.ask(t, "check", "--self", "--host.name=gpu002").is(hostset.Fail, "gpu002", "gpu002 mlx5_0/1 no_answer")
	// Two hosts cannot be told apart.
	f[:2].ask(t, "check").is(hostset.Fail, "", "gpu001 mlx5_0/1 to gpu002 mlx5_0/1 no_answer")
	f[:2].ask(t, "check", "--self", "--host.name=gpu001").is(hostset.Unknown, "")
}

func TestTheCommandsOwnExpectHoldsWhereTheDaemonsHaveNone(t *testing.T) {
	t.Parallel()
	f := shape{hosts: 2, rails: 1, change: func(m *rig.Member) { m.Devices[0].Ports[0].MTU = 1024 * m.N }}.start(t)
	f.ask(t, "check").is(hostset.Pass, "")
	f.ask(t, "check", "--config.file", rig.ConfigFile(t, "expect: {mtu: 2048}")).is(hostset.Fail, "gpu001", "gpu001 mlx5_0/1 mtu")
	f.ask(t, "check", "--config.file", rig.ConfigFile(t, "expect: {ports: 2}")).is(hostset.Fail, "", "gpu001 missing", "gpu002 missing")
}
