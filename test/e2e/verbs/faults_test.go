package verbs_test

import (
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

func TestASilentDataPathIsNoAnswerInTime(t *testing.T) {
	bn := newBenchOn(t, standin.Options{}, devices(standin.MLX5RoCE()), devices(standin.MLX5RoCE()), "limits: {max_pollers: 8}")
	bn.b.Port().SetFaults(standin.In, standin.Faults{DropAll: true})
	var running []*rig.Process
	for _, flags := range []string{"--test read_lat", "--test send_lat -u 0 -e", "-c ud -e", "--test send_bw -c uc -e"} {
		running = append(running, bn.launch(t, flags+" --timeout 4s"))
	}
	for _, p := range running {
		r := results(t, p)[0]
		r.Failed(t, spec.NoAnswer, spec.SidePath)
		rig.Within(t, "the duration", r.Duration, 0, 4.5)
		rig.Equal(t, "the exit code", p.Wait(), 1)
		rig.Equal(t, "whether a figure is given", r.RTT.Count > 0 || r.Bandwidth != 0, false)
	}
	bn.probe(t, "--test ping -n 4").Failed(t, spec.NoAnswer, spec.SidePath)
	idle(t, bn.b)
}

func TestAnMTUBlackHoleIsNamed(t *testing.T) {
	bn := newBench(t, standin.MLX5RoCE(), standin.MLX5RoCE())
	bn.b.Port().SetFaults(standin.In, standin.Faults{DropOver: 600})
	bn.probe(t, "--test write_lat -n 5").Passed(t)
	for _, flags := range []string{"--test write_bw -u 8", "--test send_bw -c ud", "-c ud -s 1024 -n 3"} {
		bn.probe(t, flags).Failed(t, spec.NoAnswer, spec.SidePath, "MTU")
	}
	bn.probe(t, "--test ping").Failed(t, spec.Threshold, spec.SidePath, "16 of 32", "MTU")
}

func TestLossIsReportedAsLoss(t *testing.T) {
	bn := newBenchOn(t, standin.Options{RoundTrip: 2 * time.Microsecond}, devices(standin.MLX5RoCE()), devices(standin.MLX5RoCE()), roomy)
	for _, flags := range []string{"--test send_bw -c ud -n 4000", "--test send_bw -c uc -s 4096 -n 4000 --verify", "--test write_bw -c uc -s 4096 -n 4000 --verify",
		"--test send_bw -c ud -n 4000 -q 4 --srq", "--test send_bw -c ud -n 4000 -r 2", "-c ud -n 400 --verify", "--test write_lat -c uc -n 400 --verify"} {
		t.Run(flags, func(t *testing.T) {
			bn.b.Port().SetFaults(standin.In, standin.Faults{})
			rig.Equal(t, "the loss without a fault", *bn.probe(t, flags).Passed(t).Loss, 0)
			bn.b.Port().SetFaults(standin.In, standin.Faults{DropShare: 0.1})
			rig.Within(t, "the loss", *bn.probe(t, flags).Passed(t).Loss, 0.06, 0.14) // control messages take some of the drops
		})
	}
	bn.probe(t, "-c ud -n 100 --max-loss 1%").Failed(t, spec.Threshold, spec.SidePath, "max_loss")

	// Lost credits and duplicates are not lost data, and neither is a late answer.
	bn.b.Port().SetFaults(standin.In, standin.Faults{DuplicateShare: 0.02})
	bn.b.Port().SetFaults(standin.Out, standin.Faults{DropShare: 0.5})
	r := bn.probe(t, "--test send_bw -c ud -n 2000 -r 64").Passed(t)
	rig.Equal(t, "the messages and their loss", fmt.Sprint(r.Messages, *r.Loss), "2000 0")
	bn.b.Port().SetFaults(standin.Out, standin.Faults{After: 20, Delay: 30 * time.Millisecond})
	r = bn.probe(t, "--test write_lat -c uc -n 25").Passed(t)
	rig.Equal(t, "the loss of late answers", *r.Loss, 0)
	rig.Within(t, "the longest round trip", r.RTT.Max, 0.03, 5)
}

func TestVerifyFindsAChangedPayload(t *testing.T) {
	bn := newBench(t, standin.MLX5RoCE(), standin.MLX5RoCE())
	for _, cell := range cells() {
		t.Run(cell, func(t *testing.T) {
			// Byte 20 of a control message is a hint, whose change does no harm.
			flags, link := cell+" -n 40 --verify -s 1000", bn.b.Port()
			if strings.Contains(cell, "atomic") {
				flags = cell + " -n 40 --verify"
			}
			if strings.Contains(cell, "atomic") || strings.Contains(cell, "read") {
				link = bn.a.Port()
			}
			link.SetFaults(standin.In, standin.Faults{CorruptShare: 0.25, CorruptAt: 20})
			defer link.SetFaults(standin.In, standin.Faults{})
			bn.probe(t, flags).Failed(t, spec.Corrupt, spec.SidePath)
		})
	}
}

func TestAFailedCompletionIsNamedInWords(t *testing.T) {
	bn := newBench(t, standin.MLX5RoCE(), standin.MLX5RoCE())
	bn.a.Port().SetFaults(standin.Out, standin.Faults{After: 3, Status: 10})
	bn.probe(t, "").Failed(t, spec.CompletionError, spec.SidePath, "remote access error")
}

func TestARegistrationLimitIsResourcesOnItsSide(t *testing.T) {
	bn := newBench(t, standin.MLX5RoCE(), standin.MLX5RoCE())
	for side, host := range map[spec.Side]*standin.Host{spec.SideLocal: bn.a, spec.SidePeer: bn.b} {
		host.LimitRegistration(64 << 10)
		bn.probe(t, "-n 5").Passed(t)
		bn.probe(t, "--test write_bw -s 1MiB").Failed(t, spec.Resources, side, "1048576 bytes", "memlock limit")
		bn.probe(t, "--test ping").Failed(t, spec.Resources, side, "memlock limit")
		host.LimitRegistration(0)
	}
	bn.probe(t, "--test write_bw -s 512MiB").Failed(t, spec.Resources, spec.SideLocal, "limits.max_memory")
	idle(t, bn.b)
}

func TestAShortTestIsJudgedByItsTimeAndNeverByItsBytes(t *testing.T) {
	crippled := with(standin.MLX5RoCE(), func(p *standin.Port) { p.Pace = 20 * standin.Mbit })
	bn := newBench(t, crippled, crippled)
	bn.probe(t, "--test write_bw -n 2 --min-bandwidth 90%").Failed(t, spec.Threshold, spec.SidePath, "90% of 400 Gbit/s")

	bn = newBench(t, standin.MLX5RoCE(), standin.MLX5RoCE())
	p := bn.launch(t, "--test write_bw -n 1 -s 8 --min-bandwidth 90%")
	rig.Equal(t, "the flag", strings.Contains(results(t, p)[0].Passed(t).Unjudged, "too short"), true)
	rig.Equal(t, "the exit code", p.Wait(), 2)
}

func midProbe(t *testing.T, bn *bench, flags string) *rig.Process {
	t.Helper()
	before := len(bn.a.Records().QPs)
	p := bn.launch(t, flags)
	rig.Eventually(t, func() (bool, string) {
		qps := bn.a.Records().QPs
		return len(qps) > before && qps[before].Stats.Bytes > 200, "the probe posts nothing"
	})
	return p
}

func TestADeviceIsRemovedInMidProbeAndComesBack(t *testing.T) {
	bn := newBench(t, standin.MLX5RoCE(), standin.MLX5RoCE())
	for side, host := range map[spec.Side]*standin.Host{spec.SideLocal: bn.a, spec.SidePeer: bn.b} {
		p := midProbe(t, bn, "--test send_lat -D 20s -u 10")
		host.Device("mlx5_0").Remove()
		results(t, p)[0].Failed(t, spec.NoDevice, side)
		rig.AwaitReleased(t, host)
		rig.Scrape(t, bn.daemon.URL("/metrics"))
		host.Device("mlx5_0").Restore()
		rig.Eventually(t, func() (bool, string) { r := bn.probe(t, "-n 5"); return r.Success, r.Line })
	}
}

func TestAPortThatGoesDownInMidProbeIsNamed(t *testing.T) {
	bn := newBench(t, standin.MLX5RoCE(), standin.MLX5RoCE())
	for side, host := range map[spec.Side]*standin.Host{spec.SideLocal: bn.a, spec.SidePeer: bn.b} {
		p := midProbe(t, bn, "-D 20s -u 10")
		host.Port().Down()
		results(t, p)[0].Failed(t, spec.PortDown, side)
		host.Port().Up()
		rig.Eventually(t, func() (bool, string) { r := bn.probe(t, "-n 5"); return r.Success, r.Line })
	}
}

func TestAnEndThatDiesIsNoFaultOfTheFabric(t *testing.T) {
	bn := newBench(t, standin.MLX5RoCE(), standin.MLX5RoCE())
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		p := midProbe(t, bn, "--test send_lat -D 2s --timeout 4s")
		p.Signal(signal)
		p.Wait()
		if signal == syscall.SIGINT {
			rig.Equal(t, "the peer's QPs after Ctrl-C", bn.b.Live().QPs, 0)
		}
		idle(t, bn.b) // after a kill, by the lease
	}
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL, syscall.SIGSTOP} {
		bn.daemon = serve(t, bn.b, "", roomy)
		p := midProbe(t, bn, "--test send_lat -D 2s --timeout 4s -u 10")
		bn.daemon.Signal(signal)
		results(t, p)[0].Failed(t, spec.AgentUnreachable, spec.SidePeer)
		rig.Equal(t, "the exit code", p.Wait(), 2)
	}
}

func TestACallThatHangsCostsOneWorkerAndShows(t *testing.T) {
	bn := newBench(t, standin.MLX5RoCE(), standin.MLX5RoCE())
	a := serve(t, bn.a, "", "")
	url := a.URL("/probe?timeout=1s&iterations=5&target=" + bn.daemon.Address)
	release := bn.a.Hang(standin.CreateQP)
	defer release()
	m := rig.Scrape(t, url)
	rig.Equal(t, "the reason", m.Is(1, "probe_failure_info", "reason=resources", "side=local"), true)
	rig.Equal(t, "the workers", rig.Scrape(t, a.URL("/metrics")).Sum("fabric_exporter_overdue_workers"), 1)
	release()
	rig.Await(t, a.URL("/metrics"), "the worker to end", func(m rig.Metrics) bool { return m.Is(0, "fabric_exporter_overdue_workers") })
	idle(t, bn.a)
}

func TestADeviceThatIsSlowToOpenIsNotCalledMissing(t *testing.T) {
	t.Parallel()
	bn := newBench(t, standin.MLX5RoCE(), standin.MLX5RoCE())
	release := bn.a.Hang(standin.OpenDevice)
	defer release()
	bn.probe(t, "--timeout 12s").Failed(t, spec.Resources, spec.SideLocal, "Opening", "has not finished")
}

func TestTheBudgetHoldsAgainst200BandwidthProbesAtOnce(t *testing.T) {
	const budget, each = time.Second, 100 * time.Millisecond
	bn := newBenchOn(t, standin.Options{Rate: standin.Gbit}, devices(standin.MLX5RoCE()), devices(standin.MLX5RoCE()), "limits: {bandwidth_burst: 2s, bandwidth_duty: 0.0001}")
	a := serve(t, bn.a, "", roomy)
	bodies := make([]string, 200)
	var all sync.WaitGroup
	for i := range bodies {
		all.Go(func() {
			_, bodies[i], _ = rig.Fetch(a.URL("/probe?test=write_bw&timeout=10s&target=" + bn.daemon.Address))
		})
	}
	all.Wait()
	text := strings.Join(bodies, "")
	passed := strings.Count(text, "\nprobe_success 1")
	rig.Within(t, "the probes that ran", float64(passed), 1, float64(budget/each)) // one caller gets half of the burst
	rig.Equal(t, "the probes that were busy", strings.Count(text, `reason="busy"`), len(bodies)-passed)
	bn.probe(t, "--test write_bw").Failed(t, spec.Busy, spec.SidePeer, "limits.bandwidth_duty", "room again in")
}
