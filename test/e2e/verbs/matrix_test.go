package verbs_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

// cells lists the flags of every test over every kind of queue pair.
func cells() (flags []string) {
	for _, test := range spec.Tests() {
		for _, transport := range test.Transports() {
			if transport.IsVerbs() && test != spec.Ping {
				flags = append(flags, fmt.Sprintf("--test %s --transport %s", test, transport))
			}
		}
	}
	return flags
}

func TestEveryCellPassesAndLeavesNothing(t *testing.T) {
	for name, profile := range map[string]func() standin.Device{"roce": standin.MLX5RoCE, "infiniband": standin.MLX5InfiniBand} {
		bn := newBench(t, profile(), profile())
		for _, cell := range cells() {
			variants := []string{"", "--verify"}
			if strings.Contains(cell, "_bw") && name == "roce" {
				variants = append(variants, "--verify --bidirectional --qps 3", "--bidirectional")
			}
			for _, variant := range variants {
				t.Run(name+" "+cell+" "+variant, func(t *testing.T) {
					r, a, b := bn.record(t, cell+" -n 300 "+variant)
					done, want := r.Messages, 300
					if r.RTT.Count > 0 {
						done = r.RTT.Count
					}
					if strings.Contains(variant, "bidirectional") {
						want *= 2
					}
					rig.Equal(t, "the count", done, want)
					rig.Equal(t, "whether loss is given", r.Loss != nil, !strings.Contains(cell, "rc"))
					rig.Equal(t, "the refusals", fmt.Sprint(a.Refusals, b.Refusals), "[] []")
				})
			}
		}
		idle(t, bn.b)
		rig.Equal(t, "what the command left", bn.a.Unreleased(), standin.Counts{})
		rig.Equal(t, "the daemon's opens", bn.b.Calls(standin.OpenDevice), 1)
	}
}

func TestSizesAroundTheControlMessagesAndSharedBuffers(t *testing.T) {
	bn := newBench(t, standin.MLX5RoCE(), standin.MLX5RoCE())
	for _, flags := range []string{"--test send_lat", "--test send_bw", "--test send_bw -c ud", "--test write_lat", "--test write_bw -c uc"} {
		for _, size := range []int{1, 24, 32, 217, 4096} {
			for _, verify := range []string{"", "--verify"} {
				r := bn.probe(t, fmt.Sprintf("%s -s %d -n 50 %s", flags, size, verify)).Passed(t)
				rig.Equal(t, "the size", r.Size, size)
			}
		}
	}
	bn.probe(t, "--test send_lat -s 8MiB -n 3 --verify").Passed(t)
	bn.probe(t, "--test write_bw -s 8MiB -n 9 --verify").Passed(t)
}

// Only the lower bound on time is exact: a loaded machine makes the rest slower.
func TestFiguresFollowTheSetLatencyAndRate(t *testing.T) {
	const roundTrip, rate = 40 * time.Millisecond, 100 * standin.Mbit // far above a time slice
	slow := newBenchOn(t, standin.Options{RoundTrip: roundTrip}, devices(standin.MLX5RoCE()), devices(standin.MLX5RoCE()), roomy)
	narrow := newBenchOn(t, standin.Options{Rate: rate}, devices(standin.MLX5RoCE()), devices(standin.MLX5RoCE()), roomy)
	for _, cell := range cells() {
		t.Run(cell, func(t *testing.T) {
			if strings.Contains(cell, "_lat") {
				r := slow.probe(t, cell+" -n 6").Passed(t)
				rig.Within(t, "the least round trip", r.RTT.Min, roundTrip.Seconds()*0.999, roundTrip.Seconds()*1.9)
			} else if !strings.Contains(cell, "atomic") {
				r := narrow.probe(t, cell+" -s 4096 -n 1000 --depth 512").Passed(t)
				rig.Within(t, "the bandwidth", r.Bandwidth, float64(rate)/8/2, float64(rate)/8*1.001)
			}
		})
	}
}

func TestEachAdapterRunsWhatItHasAndRefusesTheRest(t *testing.T) {
	bigEndian := standin.MLX5InfiniBand()
	bigEndian.BigEndianAtomics = true
	for name, c := range map[string]struct {
		device          standin.Device
		passes, refused []string
	}{
		"irdma":              {standin.IRDMA(), []string{"--test send_lat -s 200", "--test read_bw", "--test ping"}, []string{"-c uc", "--test atomic_lat"}},
		"hns":                {standin.HNS(), []string{"--test write_bw", "-c ud"}, []string{"-c uc", "-c ud --multicast"}},
		"efa":                {standin.EFA(), []string{"-c ud --verify", "--test send_bw -c ud", "--test ping"}, []string{"--test read_lat", "--test send_lat"}},
		"iwarp":              {standin.IWARP(), nil, []string{"-c ud", "--test ping", "--test read_lat"}},
		"big-endian atomics": {bigEndian, []string{"--test atomic_lat --verify", "--test atomic_bw --atomic cmp_swap --verify"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			bn := newBench(t, c.device, c.device)
			for _, flags := range c.passes {
				bn.probe(t, flags+" -n 20").Passed(t)
			}
			for _, flags := range c.refused {
				r := bn.probe(t, flags)
				rig.Equal(t, flags+": the reason", r.Reason, spec.Unsupported)
				rig.Equal(t, flags+": rdma_cm", r.RDMACM, name == "iwarp" && !strings.Contains(flags, "ping"))
			}
		})
	}
	bn := newBench(t, standin.MLX5RoCE(), standin.IRDMA())
	bn.probe(t, "-c uc").Failed(t, spec.Unsupported, spec.SidePeer, "uc")
}

func TestASessionGetsOnlyTheAccessThatItsTestNeeds(t *testing.T) {
	bn := newBench(t, standin.MLX5RoCE(), standin.MLX5RoCE())
	domains := map[int]bool{}
	for test, want := range map[spec.Test]standin.Access{spec.SendBW: 0, spec.ReadLat: standin.RemoteRead, spec.WriteBW: standin.RemoteWrite, spec.AtomicLat: standin.RemoteAtomic} {
		_, a, b := bn.record(t, "-n 5 --test "+string(test))
		remote := func(r standin.Records) (access standin.Access) {
			for _, mr := range r.MRs {
				access |= mr.Access &^ (standin.LocalWrite | standin.RelaxedOrdering)
			}
			return access | r.QPs[0].Access
		}
		rig.Equal(t, string(test)+": the responder's access", remote(b), want)
		rig.Equal(t, string(test)+": the initiator's access", remote(a), 0)
		domains[b.QPs[0].PD] = true
	}
	rig.Equal(t, "the protection domains", len(domains), 4)
}
