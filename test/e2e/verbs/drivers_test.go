package verbs_test

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

// Each test here is of something that a real driver does by its source.

func wantNote(t *testing.T, r rig.Result, text string) {
	t.Helper()
	if !strings.Contains(strings.Join(r.Notes, " "), text) {
		t.Errorf("no note with %q: %s", text, r.Line)
	}
}

func TestRelaxedOrdering(t *testing.T) {
	bn := newBench(t, standin.MLX5RoCE(), standin.MLX5RoCE())
	for flags, want := range map[string]bool{"write_bw": true, "read_bw": true, "send_bw": true, "write_bw --no-relaxed-ordering": false, "write_lat": false} {
		_, a, b := bn.record(t, "-n 20 --test "+flags)
		for _, region := range append(a.MRs, b.MRs...) {
			rig.Equal(t, flags+": whether a region has it", region.Access&standin.RelaxedOrdering != 0, want)
		}
	}
}

func TestALibraryWithoutTheNewerSymbols(t *testing.T) {
	bn := newBench(t, standin.MLX5RoCE(), standin.MLX5RoCE())
	bn.a.UseOldLibrary()
	r, a, _ := bn.record(t, "--test write_bw -n 20")
	rig.Equal(t, "the GID, by the types in sysfs", [2]string{r.GID.Addr.String(), string(r.GID.Type)}, [2]string{"198.18.1.1", "roce_v2"})
	rig.Equal(t, "the region's access", a.MRs[0].Access, standin.LocalWrite)
	wantNote(t, r, "too old for PCIe relaxed ordering")
	bn.probe(t, "--test write_bw --relaxed-ordering").Failed(t, spec.Unsupported, spec.SideLocal, "rdma-core 28")
}

func TestDatagramsAreECNCapable(t *testing.T) {
	bn := newBench(t, standin.MLX5RoCE(), standin.MLX5RoCE())
	for _, direction := range []standin.Direction{standin.In, standin.Out} {
		bn.b.Port().SetFaults(direction, standin.Faults{DropNotECT: true})
	}
	bn.probe(t, "--test ping -n 4 --dscp 26").Passed(t)
	bn.probe(t, "--test send_lat -c ud -n 4").Passed(t)
}

func TestAWriteWhoseLastByteLandsFirst(t *testing.T) {
	unordered := standin.MLX5RoCE()
	unordered.LastByteFirst = true
	bn := newBench(t, unordered, unordered)
	for _, transport := range []string{"rc", "uc"} {
		bn.probe(t, "--test write_lat --verify -s 4096 -n 20 -c "+transport).Passed(t)
	}
	bn.b.Port().SetFaults(standin.In, standin.Faults{After: 4, CorruptShare: 1, CorruptAt: 100})
	bn.probe(t, "--test write_lat --verify -s 4096 -n 5").Failed(t, spec.Corrupt, spec.SidePath)
}

func TestAnAdapterWithOneUDPPortClaimsOneFlow(t *testing.T) {
	for name, device := range map[string]standin.Device{"irdma": standin.IRDMA(), "ionic": standin.Ionic()} {
		t.Run(name, func(t *testing.T) {
			bn := newBench(t, device, standin.MLX5RoCE())
			r := bn.probe(t, "--test ping -n 4").Passed(t)
			rig.Equal(t, "the flows", r.Flows, 1)
			wantNote(t, r, "flows do not spread")
			bn.a.Port().SetFaults(standin.Out, standin.Faults{DropUDPPort: 0xc000})
			bn.probe(t, "--test ping -n 8").Failed(t, spec.NoAnswer, spec.SidePath)
		})
	}
	rig.Equal(t, "mlx5's flows", newBench(t, standin.MLX5RoCE(), standin.MLX5RoCE()).probe(t, "--test ping -n 4").Flows, spec.DefaultFlows)
}

func TestTimestampsThatOnlyTheQPRefuses(t *testing.T) {
	realTime := standin.MLX5RoCE()
	realTime.RefusesStampedQP = true
	bn := newBench(t, realTime, realTime)
	rig.Equal(t, "the clock", bn.probe(t, "--test ping -n 4").Passed(t).Clock, spec.ClockSoftware)
	idle(t, bn.b)
}

func TestAStaticRateThatWouldNotHoldIsRefused(t *testing.T) {
	bn := newBench(t, standin.MLX5RoCE(), standin.MLX5RoCE())
	bn.probe(t, "-c ud --static-rate 100Gbit/s").Failed(t, spec.Unsupported, spec.SideLocal, "round", "120")
	bn.probe(t, "-c ud --static-rate 120Gbit/s -n 5").Passed(t)
	bn = newBench(t, standin.MLX5RoCE(), standin.BNXT())
	for _, transport := range []string{"rc", "ud"} {
		bn.probe(t, "--static-rate 40Gbit/s -c "+transport).Failed(t, spec.Unsupported, spec.SidePeer, "bnxt_re0 ignores")
	}
}

func TestAGIDOfAnotherNamespaceIsIgnored(t *testing.T) {
	here, err := net.InterfaceByName("lo")
	if err != nil {
		t.Fatal(err)
	}
	// Each pod's address would be preferred: the two share a subnet.
	withPod := func(host, index int) standin.Device {
		pod := standin.V2(fmt.Sprintf("198.18.9.%d/24", host))
		pod.IfIndex = index
		return roce(table{0: standin.V2(fmt.Sprintf("198.18.%d.1/24", host)), 4: pod})
	}
	r := newBench(t, withPod(1, here.Index), withPod(2, 1<<30)).probe(t, "-n 5").Passed(t)
	rig.Equal(t, "the GIDs", [2]int{r.GID.Index, r.PeerGID.Index}, [2]int{0, 0})
}

func TestOneQPOnABond(t *testing.T) {
	// The bond has 400 Gbit/s. The stand-in carries a little under the thousandth of that which is asked for.
	const least = "--test write_bw --duration 300ms --min-bandwidth 0.1%"
	bond := with(standin.Bond(), func(p *standin.Port) { p.Pace = 390 * standin.Mbit })
	bn := newBench(t, bond, bond)
	if r := bn.probe(t, least); !strings.Contains(r.Unjudged+r.Advice, "bond of 2 links") || !strings.Contains(r.Unjudged+r.Advice, "qps to 8") {
		t.Errorf("it does not say why one QP cannot pass: %s", r.Line)
	}
	bn.probe(t, least+" -q 8").Failed(t, spec.Threshold, spec.SidePath, "bond of 2 links")
}

func TestAnEqualLIDIsNotThisVeryPort(t *testing.T) {
	management := standin.HGXB200(0)[0]
	bn := newBench(t, management, management)
	bn.probe(t, "--device mlx5_0 --peer-device mlx5_0").Failed(t, spec.NoPath, spec.SidePath, "same LID")
	for _, flags := range []string{"", "--device all"} {
		bn.probe(t, flags).Failed(t, spec.NoDevice, spec.SideLocal, "private to its host")
	}
}

func TestTheMarkInTheVPDLeavesAPortOut(t *testing.T) {
	marked := standin.HGXB200(1)[3:]
	marked[0].Files = map[string]string{"device/vpd": "\x82\x04name\x90V0 SMDL=SW_MNG"}
	bn := newBenchOn(t, standin.Options{}, marked, standin.HGXB200(1)[4:], "")
	_, a, _ := bn.record(t, "-n 5")
	rig.Equal(t, "the QPs, with none for a trial", len(a.QPs), 1)
	bn.probe(t, "--device mlx5_0").Failed(t, spec.NoDevice, spec.SideLocal, "VPD")
}

func TestExcludeDevicesTakesPorts(t *testing.T) {
	bn := newBenchOn(t, standin.Options{}, standin.ConnectX8(), standin.ConnectX8(), "exclude_devices: ['mlx5_*/[23]']")
	var ports []int
	for _, r := range results(t, bn.launch(t, "--device all -n 5")) {
		ports = append(ports, r.Passed(t).Port, r.PeerPort)
	}
	rig.Equal(t, "the ports", fmt.Sprint(ports), "[1 1 4 4]")
}

func TestVirtualFunctionsAreProbedWhenAskedFor(t *testing.T) {
	virtual := standin.MLX5RoCE()
	virtual.VirtualFunction = true
	both := devices(virtual, standin.MLX5RoCE())
	bn := newBenchOn(t, standin.Options{}, both, both, "")
	for flags, want := range map[string]string{"": "mlx5_1", "--device mlx5_0": "mlx5_0"} {
		rig.Equal(t, flags+": the peer's device", bn.probe(t, "-n 5 "+flags).Passed(t).PeerDevice, want)
	}
	named := newBenchOn(t, standin.Options{}, both, both, "rails: {pods: {devices: [mlx5_0]}}")
	rig.Equal(t, "the results with a rail that names one", len(results(t, named.launch(t, "--device all -n 5"))), 2)
	newBench(t, virtual, virtual).probe(t, "-n 5").Passed(t)
}

func TestAnIdleDaemonLeavesTheKernelAlone(t *testing.T) {
	t.Parallel()
	switchdev := with(standin.MLX5RoCE(), func(p *standin.Port) { p.Netdev = "eth7" })
	for range 254 {
		switchdev.Ports = append(switchdev.Ports, standin.Port{LinkLayer: standin.Ethernet, NoGIDTable: true})
	}
	mismatched := standin.BNXT()
	mismatched.NoProvider = true
	bn := newBenchOn(t, standin.Options{RoundTrip: 2 * time.Microsecond}, devices(standin.MLX5RoCE()), devices(switchdev, mismatched), "")
	w := watch(t, bn, fastPings)
	w.more(t, 1)
	lists, queries := bn.b.Calls(standin.GetDeviceList), bn.b.Calls(standin.QueryPort)
	w.more(t, 500) // 5 s, and so two routine looks
	rig.Equal(t, "further lists of the devices", bn.b.Calls(standin.GetDeviceList)-lists, 0)
	// A pinger that has stalled asks about its port, and once a minute it is queried anyway.
	rig.Within(t, "further queries of ports", float64(bn.b.Calls(standin.QueryPort)-queries), 0, 50)

	rig.Equal(t, "the messages about the provider", strings.Count(bn.daemon.Output(), "A device cannot be used"), 1)

	bn.b.Port().Update(func(p *standin.Port) { p.Rate = 200 * standin.Gbit })
	r := rig.AwaitReport(t, bn.daemon.URL(""), "the new rate", func(r fabric.Report) bool { return r.Ports[0].Rate == 25e9 })
	rig.Equal(t, "the ports that are left out", len(r.LeftOut), 254)
}

func TestPrivatePortsDoNotCountAsRails(t *testing.T) {
	bn := newBenchOn(t, standin.Options{}, standin.HGXB200(2), standin.HGXB200(2), "")
	for flags, want := range map[string]int{"--device all --expect-rails 2": 0, "--device all --expect-rails 3": 1, "--expect-rails 3": 1} {
		p := bn.launch(t, "-n 5 "+flags)
		rig.Equal(t, flags+": the exit code", p.Wait(), want)
	}
}
