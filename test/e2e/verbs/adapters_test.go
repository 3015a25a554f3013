package verbs_test

import (
	"fmt"
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

// Each test here is of something that Soft-RoCE lets pass, and that some adapter's provider does not.

func TestTheInlineLimitIsFoundHoweverItIsTold(t *testing.T) {
	clamping := standin.HNS()
	clamping.MaxInline = 32
	for name, device := range map[string]standin.Device{"by granting less": clamping, "by a refusal without errno": standin.BNXT()} {
		t.Run(name, func(t *testing.T) {
			bn := newBench(t, device, device)
			for size, inlined := range map[int]bool{device.MaxInline: true, 200: false} {
				_, a, _ := bn.record(t, fmt.Sprint("--test send_lat -n 5 -s ", size))
				rig.Equal(t, fmt.Sprint("whether it inlined ", size), a.QPs[0].Stats.Inline > 0, inlined)
			}
			bn.probe(t, "--test send_lat -I 200").Failed(t, spec.Unsupported, spec.SideLocal, fmt.Sprint("at most ", device.MaxInline))
		})
	}
}

func TestAnAdapterThatCompletesEverySend(t *testing.T) {
	bn := newBench(t, standin.EFA(), standin.EFA())
	bn.probe(t, "--test send_bw -c ud -b -s 64 -n 2000").Passed(t)
	bn.probe(t, "--test send_bw -c ud -Q 8").Failed(t, spec.Unsupported, spec.SideLocal, "cq_moderation")
}

func TestAnAdapterWithOneScatterEntry(t *testing.T) {
	narrow := standin.MLX5RoCE()
	narrow.MaxSGE = 1
	bn := newBench(t, standin.MLX5RoCE(), narrow)
	bn.probe(t, "--test send_bw -c ud -b -n 600").Passed(t)
	bn.probe(t, "--test send_lat -s 4096 -n 5").Passed(t)
}

func TestAnEmptyGIDSlotShowsTheSubnetsPrefix(t *testing.T) {
	port := func(guid string) standin.Device {
		return infiniBand(func(p *standin.Port) {
			p.GIDs = table{0: {Address: netip.MustParsePrefix("fec0:0:0:7::" + guid + "/64")}, 1: {Address: netip.MustParsePrefix("fec0:0:0:7::/64")}}
		})
	}
	bn := newBench(t, port("1"), port("2"))
	bn.probe(t, "-x 0 -n 5").Passed(t)
	bn.probe(t, "-x 1 -n 5").Failed(t, spec.NoDevice, spec.SideLocal, "no GID at index 1")
}

// Some adapters look a handle up as they send, and a test that is cut short leaves sends posted.
func TestAddressHandlesOutliveTheirQP(t *testing.T) {
	bn := newBench(t, standin.BNXT(), standin.BNXT())
	release := bn.b.Hang(standin.DestroyQP)
	defer release()
	p := bn.launch(t, "-c ud -n 5")
	rig.Eventually(t, func() (bool, string) { return bn.b.Hanging(standin.DestroyQP) > 0, "no QP is being destroyed" })
	rig.Equal(t, "the handles", bn.b.Live().AHs, 1)
	release()
	p.Wait()
	idle(t, bn.b)
}

// An adapter keeps in a handle the MAC address of its making, where Soft-RoCE looks it up for each packet.
func TestSilenceRenewsTheHandlesOfPings(t *testing.T) {
	t.Parallel()
	const flows = spec.DefaultFlows
	w := watch(t, newBench(t, standin.MLX5RoCE(), standin.MLX5RoCE()), fastPings)
	w.more(t, 1)
	before := w.b.Calls(standin.CreateAH)
	defer w.b.Fail(standin.CreateAH, unix.ETIMEDOUT)() // the responder keeps those that it has
	w.b.Port().SetFaults(standin.In, standin.Faults{DropAll: true})
	rig.Eventually(t, func() (bool, string) {
		return w.a.Calls(standin.DestroyAH) >= flows && w.b.Calls(standin.CreateAH) > before, "an end has not asked for new handles"
	})
	w.b.Port().SetFaults(standin.In, standin.Faults{})
	w.await(t, "recovery", func(m rig.Metrics) bool {
		return m.Sum("fabric_probe_pings_lost_total") > 0 && m.Is(1, "fabric_probe_success")
	})
	rig.Eventually(t, func() (bool, string) {
		return w.a.Live().AHs == flows && w.b.Live().AHs == flows, "handles have leaked"
	})
	made := w.a.Records().AHs
	rig.Equal(t, "the first flow's path", made[flows].Path, made[0].Path)
}
