package verbs_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

// Each case gives a value that is no default, and reads it back from both adapters.
func TestEachOptionReachesBothAdapters(t *testing.T) {
	const ecnCapable = 2
	const both = "--test send_bw -b -n 2000 -s 64 "
	firstQP := func(pick func(standin.QP) int) func(standin.Records) int {
		return func(r standin.Records) int { return pick(r.QPs[0]) }
	}
	firstAH := func(pick func(standin.Path) int) func(standin.Records) int {
		return func(r standin.Records) int { return pick(r.AHs[0].Path) }
	}
	flag := func(set bool) int {
		if set {
			return 1
		}
		return 0
	}
	posts := func(op standin.Opcode) func(standin.Records) int {
		return firstQP(func(q standin.QP) int { return flag(q.Stats.Posts[op] >= 100) })
	}
	inlined := firstQP(func(q standin.QP) int { return flag(q.Stats.Inline >= 100) })
	bn := newBench(t, standin.MLX5RoCE(), standin.MLX5RoCE())
	for _, c := range []struct {
		flags string
		read  func(standin.Records) int
		want  int
	}{
		{"--test write_bw -b -n 5 -s 70000", func(r standin.Records) int { return r.MRs[1].Size }, 70000},
		{both, posts(standin.Send), 1},
		{"--test read_bw -b -n 100", posts(standin.Read), 1},
		{"--test atomic_bw -b -n 100", posts(standin.FetchAdd), 1},
		{"--test atomic_bw -b -n 100 --atomic cmp_swap", posts(standin.CompareSwap), 1},
		{both + "-t 20", firstQP(func(q standin.QP) int { return q.MaxSendWR }), 20 + 8},
		{both + "-t 20", firstQP(func(q standin.QP) int { return flag(q.Stats.MostInFlight >= 20) }), 1},
		{both + "-r 40", firstQP(func(q standin.QP) int { return q.Stats.MostReceives }), 40 + 16},
		{both + "-I 64", inlined, 1},
		{both + "-I 63", inlined, 0},
		{"--test send_lat -n 100", inlined, 1},
		{"--test write_lat -n 100 -I 0", inlined, 0},
		{"--test read_bw -o 3", firstQP(func(q standin.QP) int { return q.MaxReadAtomic*10 + q.MaxDestReadAtomic }), 33},
		{"--test read_bw", firstQP(func(q standin.QP) int { return q.MaxDestReadAtomic }), standin.MLX5RoCE().MaxReadAtomic},
		{both + "-q 5", func(r standin.Records) int {
			return len(slices.DeleteFunc(r.QPs, func(q standin.QP) bool { return q.Stats.Posts[standin.Send] < 400 }))
		}, 5},
		{both + "-l 7", firstQP(func(q standin.QP) int { return q.Stats.LongestList }), 7},
		{"--test write_bw -b -n 6400 -Q 64", firstQP(func(q standin.QP) int { return flag(q.Stats.Signalled > 100 && q.Stats.Signalled < 140) }), 1},
		{"--test write_bw -b -n 640 -s 8 -Q 1", firstQP(func(q standin.QP) int { return flag(q.Stats.Signalled >= 640) }), 1},
		{both + "--srq -q 2 --verify", func(r standin.Records) int { return flag(r.SRQs[0].Receives > 2000 && r.QPs[1].SRQ == r.SRQs[0].ID) }, 1},
		{"--test send_lat -e", func(r standin.Records) int { return flag(r.CQs[0].Channel && r.CQs[0].Armed > 0) }, 1},
		{"--test send_lat", func(r standin.Records) int { return flag(r.CQs[0].Channel) }, 0},
		{"-m 512", firstQP(func(q standin.QP) int { return q.MTU }), 512},
		{"-u 17", firstQP(func(q standin.QP) int { return q.Timeout }), 17},
		{"", firstQP(func(q standin.QP) int { return q.Timeout }), 14},
		{"--retry-count 2", firstQP(func(q standin.QP) int { return q.RetryCount }), 2},
		{"-x 1 --peer-gid-index 1", firstQP(func(q standin.QP) int { return q.Path.GIDIndex }), 1},
		{"-x 2", firstQP(func(q standin.QP) int { return q.Path.GIDIndex }), 2},
		{"", firstQP(func(q standin.QP) int { return q.Path.HopLimit }), 64},
		{"-S 3", firstQP(func(q standin.QP) int { return q.Path.ServiceLevel }), 3},
		{"--dscp 26", firstQP(func(q standin.QP) int { return q.Path.TrafficClass }), 104},
		{"-c uc --flow-label 4711", firstQP(func(q standin.QP) int { return q.Path.FlowLabel }), 4711},
		{"--static-rate 100Gbit/s", firstQP(func(q standin.QP) int { return q.Path.StaticRate }), 16},
		{"-c ud", firstAH(func(p standin.Path) int { return p.HopLimit*10 + p.GIDIndex }), 643},
		{"-c ud -S 3", firstAH(func(p standin.Path) int { return p.ServiceLevel }), 3},
		{"-c ud --dscp 26", firstAH(func(p standin.Path) int { return p.TrafficClass }), 104 | ecnCapable},
		{"-c ud --flow-label 4711", firstAH(func(p standin.Path) int { return p.FlowLabel }), 4711},
		{"-c ud --static-rate 2.5Gbit/s", firstAH(func(p standin.Path) int { return p.StaticRate }), 2},
		{"--test ping -n 2 -S 3 --dscp 26", firstAH(func(p standin.Path) int { return p.ServiceLevel*1000 + p.TrafficClass }), 3104 + ecnCapable},
		{"--test ping -n 2 --flows 5", func(r standin.Records) int { return r.AHs[len(r.AHs)-1].Path.FlowLabel - r.AHs[0].Path.FlowLabel }, 4},
	} {
		t.Run(c.flags, func(t *testing.T) {
			_, a, b := bn.record(t, c.flags)
			rig.Equal(t, "at the initiator it", c.read(a), c.want)
			rig.Equal(t, "at the responder it", c.read(b), c.want)
		})
	}
}

func TestPostingStopsAtIterationsOrDuration(t *testing.T) {
	bn := newBench(t, standin.MLX5RoCE(), standin.MLX5RoCE())
	r, a, _ := bn.record(t, "-n 5000")
	rig.Equal(t, "the samples", r.RTT.Count, 5000)
	rig.Within(t, "the posts with the warm-up", float64(a.QPs[0].Stats.Posts[standin.Read]), 5001, 5500)
	r = bn.probe(t, "-D 300ms").Passed(t)
	rig.Within(t, "the duration", r.Duration, 0.3, 5.3)
	rig.Within(t, "the samples of a duration alone", float64(r.RTT.Count), 1001, 0.3/2e-6)
	r, _, b := bn.record(t, "--test write_bw -b -D 400ms")
	rig.Within(t, "the duration", r.Duration, 0.4, 5.4)
	rig.Within(t, "the responder's share", float64(b.QPs[0].Stats.Posts[standin.Write]), 100, float64(r.Messages)*1.2)
}

func TestLoopsArePinned(t *testing.T) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		t.Fatal(err)
	}
	var cores []int
	for cpu := range 1024 {
		if allowed.IsSet(cpu) {
			cores = append(cores, cpu)
		}
	}
	bn := newBench(t, standin.MLX5RoCE(), standin.MLX5RoCE())
	first, last := cores[0], cores[len(cores)-1]
	for _, pair := range [][2]int{{first, last}, {last, first}, {last, last}} {
		r, a, b := bn.record(t, fmt.Sprintf("--test send_lat -n 50 --cpu %d --peer-cpu %d", pair[0], pair[1]))
		rig.Equal(t, "the cores", fmt.Sprint(a.QPs[0].Stats.CPUs, b.QPs[0].Stats.CPUs), fmt.Sprint(pair[:1], pair[1:]))
		rig.Equal(t, "whether both ends' CPU use is given", r.CPU.Local > 0 && r.CPU.Peer > 0, true)
	}
	bn.probe(t, "--cpu 1023").Failed(t, spec.Resources, spec.SideLocal, "core 1023")
	bn.daemon = serve(t, bn.b, "", "")
	bn.probe(t, fmt.Sprint("--test send_lat --peer-cpu ", first)).Failed(t, spec.Denied, spec.SidePeer, "limits.cpus")
}

func TestDevicesAndPortsAreChosenByName(t *testing.T) {
	dual := func() standin.Device {
		d := standin.MLX5InfiniBand()
		d.Ports = append(d.Ports, d.Ports[0])
		return d
	}
	bn := newBenchOn(t, standin.Options{}, devices(dual(), dual()), devices(dual(), dual()), roomy)
	_, a, b := bn.record(t, "-d mlx5_1 -i 2")
	rig.Equal(t, "the ports", fmt.Sprint(a.QPs[0].Device, a.QPs[0].Port, b.QPs[0].Device, b.QPs[0].Port), fmt.Sprint("mlx5_1", 2, "mlx5_1", 2))
	_, a, b = bn.record(t, "-d mlx5_0 -i 1 --peer-device mlx5_1 --peer-port 2")
	rig.Equal(t, "the ports", fmt.Sprint(a.QPs[0].Device, a.QPs[0].Port, b.QPs[0].Device, b.QPs[0].Port), fmt.Sprint("mlx5_0", 1, "mlx5_1", 2))
	bn.probe(t, "-d mlx5_7").Failed(t, spec.NoDevice, spec.SideLocal, "mlx5_0/1", "mlx5_1/2")
	bn.probe(t, "--peer-device mlx5_7").Failed(t, spec.NoDevice, spec.SidePeer, "mlx5_1/2")
	bn.probe(t, "-x 9").Failed(t, spec.NoDevice, spec.SideLocal, "index 9")
}

func TestWhatAnAdapterCannotDoIsRefusedWithItsLimit(t *testing.T) {
	small := with(standin.MLX5RoCE(), func(p *standin.Port) { p.MTU = 1024 })
	small.MaxInline, small.MaxReadAtomic, small.MaxWR = 48, 4, 80
	bn := newBench(t, standin.MLX5RoCE(), small)
	bn.probe(t, "--test send_lat -I 100").Failed(t, spec.Unsupported, spec.SidePeer, "at most 48")
	bn.probe(t, "--test read_bw -o 8").Failed(t, spec.Unsupported, spec.SidePeer, "at most 4")
	bn.probe(t, "--test send_bw -t 100").Failed(t, spec.Unsupported, spec.SidePeer, "at most 64")
	bn.probe(t, "-c ud -s 2048").Failed(t, spec.Unsupported, spec.SidePath, "1KiB")
	bn.probe(t, "-m 2048").Failed(t, spec.Unsupported, spec.SidePeer, "1KiB")

	// The defaults follow it instead.
	bn.probe(t, "--test send_lat -s 100").Passed(t)
	_, a, _ := bn.record(t, "--test read_bw")
	rig.Equal(t, "the reads", a.QPs[0].MaxReadAtomic, 4)
	bn.probe(t, "--test send_bw").Passed(t)
	rig.Equal(t, "UD's size", bn.probe(t, "--test send_bw -c ud").Passed(t).Size, 1024)
	sweep := results(t, bn.launch(t, "-c ud -a -n 5"))
	rig.Equal(t, "the sweep", fmt.Sprint(len(sweep), sweep[len(sweep)-1].Passed(t).Size), "10 1024")
}

func TestCongestType(t *testing.T) {
	partial := standin.HNS()
	partial.Congestion = standin.DCQCN | standin.HC3
	bn := newBench(t, standin.HNS(), partial)
	_, a, b := bn.record(t, "--congest-type hc3")
	rig.Equal(t, "the algorithms", [2]standin.Congestion{a.QPs[0].Congestion, b.QPs[0].Congestion}, [2]standin.Congestion{standin.HC3, standin.HC3})
	bn.probe(t, "--congest-type DIP").Failed(t, spec.Unsupported, spec.SidePeer, "DIP", "DCQCN HC3")
	bn.a.SetLibHNS(false)
	bn.probe(t, "--congest-type DCQCN").Failed(t, spec.Unsupported, spec.SideLocal, "libhns")

	bn = newBench(t, standin.MLX5RoCE(), standin.HNS())
	bn.a.SetLibHNS(true)
	bn.probe(t, "--congest-type DCQCN").Failed(t, spec.Unsupported, spec.SideLocal, "not an hns adapter")
}

func TestAcceptingAHost(t *testing.T) {
	rails := func(host int, rates ...standin.Rate) (all []standin.Device) {
		for i, rate := range rates {
			all = append(all, with(standin.MLX5RoCE(), func(p *standin.Port) {
				p.Rate, p.Network, p.Address = rate, fmt.Sprint(i), netip.MustParsePrefix(fmt.Sprintf("198.18.%d.%d/24", i, host))
			}))
		}
		return all
	}
	const full = 400 * standin.Gbit
	bn := newBenchOn(t, standin.Options{}, rails(1, full, full/2, full, full), rails(2, full, full, full, full), "exclude_devices: [mlx5_3]")
	exit := func(flags string) int { return bn.launch(t, "--device all -n 5 "+flags).Wait() }
	rig.Equal(t, "the results", len(results(t, bn.launch(t, "--device all -n 5"))), 3)
	rig.Equal(t, "with enough rails, the exit code", exit("--expect-rails 3 --expect-rate 200Gbit/s"), 0)
	rig.Equal(t, "with a rail too few, the exit code", exit("--expect-rails 4"), 1)
	rig.Equal(t, "at half speed, the exit code", exit("--expect-rate 400Gbit/s"), 1)
	bn.a.Device("mlx5_2").Port(1).Down()
	rig.Equal(t, "with a port down, the exit code", exit(""), 1)
	for _, qp := range bn.a.Records().QPs {
		rig.Equal(t, "whether the excluded device was used", qp.Device == "mlx5_3", false)
	}
}

// Load can only lower the share.
func TestTheTargetOfUCWritesSleepsThroughLongGaps(t *testing.T) {
	bn := newBenchOn(t, standin.Options{Rate: 100 * standin.Mbit}, devices(standin.MLX5RoCE()), devices(standin.MLX5RoCE()), roomy)
	r := bn.probe(t, "--test write_bw -c uc -n 40").Passed(t)
	rig.Equal(t, "the messages", r.Messages, 40)
	rig.Within(t, "the peer's cores", r.CPU.Peer, 0, 0.3)
}
