package cli

import (
	"math"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// perftestColumn is one figure of a row, with perftest's names for it in the table and in JSON.
type perftestColumn struct {
	title, key string
	value      float64
	decimals   int
	figure     figure // if --output can ask for it
}

// columns returns nil for a row that measured nothing.
func (s perftestStyle) columns(r row) (columns []perftestColumn) {
	switch {
	case r.Spec.Test.Latency() && r.RTT != nil:
		columns = latencyColumns(r)
	case r.Spec.Test.Bandwidth() && r.Throughput != nil:
		columns = s.bandwidthColumns(r)
	default:
		return nil
	}
	if s.cpu && r.CPU != nil {
		columns = append(columns, perftestColumn{title: "CPU_Util[%]", key: "CPU_util", value: 100 * r.CPU.Local / float64(runtime.NumCPU()), decimals: 2})
	}
	return columns
}

func counts(size spec.Size, iterations uint64) []perftestColumn {
	return []perftestColumn{{title: "#bytes", key: "MsgSize", value: float64(size)}, {title: "#iterations", key: "n_iterations", value: float64(iterations)}}
}

func (s perftestStyle) bandwidthColumns(r row) []perftestColumn {
	t := *r.Throughput
	unit, scale, decimals := "[MiB/sec]", float64(spec.MiB), 2
	if s.gigabits {
		unit, scale = "[Gb/sec]", 1e9/8
	}
	if s.gigabits && t.BytesPerSecond/scale < 0.1 {
		decimals = 6
	}
	if s.noPeak || r.Spec.Duration.Set { // perftest's way to say that it took no peak
		t.Peak = 0
	}
	if r.Spec.Bidirectional.Value { // perftest counts its own direction
		t.Messages /= 2
	}
	return append(counts(r.Size, t.Messages),
		perftestColumn{"BW peak" + unit, "BW_peak", t.Peak / scale, decimals, ""},
		perftestColumn{"BW average" + unit, "BW_average", t.BytesPerSecond / scale, decimals, onlyBandwidth},
		perftestColumn{"MsgRate[Mpps]", "MsgRate", t.MessagesPerSecond / 1e6, 6, onlyMessageRate})
}

// perftestLatency is half a round trip where the peer must send an answer, and the whole of it where its adapter does.
func perftestLatency(test spec.Test, rtt time.Duration) float64 {
	usec := float64(rtt) / float64(time.Microsecond)
	if test == spec.SendLat || test == spec.WriteLat {
		return usec / 2
	}
	return usec
}

// perftestTail is how many of the longest samples perftest leaves out.
const perftestTail = 2

// latencies returns the samples that perftest would keep, in order of size.
func latencies(r row) (usec []float64) {
	samples := r.RTT.Samples
	for _, sample := range samples[:max(1, len(samples)-perftestTail)] {
		usec = append(usec, perftestLatency(r.Spec.Test, sample))
	}
	return usec
}

func latencyColumns(r row) []perftestColumn {
	column := func(title, key string, usec float64) perftestColumn {
		return perftestColumn{title + "[usec]", key, usec, 2, ""}
	}
	average := column("t_avg", "t_avg", perftestLatency(r.Spec.Test, r.RTT.Sum)/float64(r.RTT.Count))
	average.figure = onlyLatency
	if r.Spec.Duration.Set {
		return append(counts(r.Size, r.RTT.Count), average, perftestColumn{"tps average", "tps_average", float64(r.RTT.Count) / r.RTT.Sum.Seconds(), 2, ""})
	}
	kept, all := latencies(r), r.RTT.Samples
	n := float64(len(kept))
	var sum, squares float64
	for _, usec := range kept {
		sum, squares = sum+usec, squares+usec*usec
	}
	average.value = sum / n
	rank := func(share float64) float64 {
		return perftestLatency(r.Spec.Test, all[min(int(math.Ceil(share*n)), len(all)-1)])
	}
	return append(counts(r.Size, r.RTT.Count),
		column("t_min", "t_min", kept[0]), column("t_max", "t_max", rank(1)),
		column("t_typical", "t_typical", (kept[(len(kept)-1)/2]+kept[len(kept)/2])/2), average,
		column("t_stdev", "t_stdev", math.Sqrt(max(0, squares/n-average.value*average.value))),
		column("99% percentile", "percentile_99", rank(0.99)), column("99.9% percentile", "percentile_99.9", rank(0.999)))
}

func perftestTitle(s spec.Spec) string {
	verb, _, _ := strings.Cut(string(s.Test), "_")
	title := map[string]string{"send": "Send", "write": "RDMA_Write", "read": "RDMA_Read", "atomic": "Atomic"}[verb]
	for name, op := range perftestAtomics {
		if verb == "atomic" && op == s.Atomic.Or(spec.FetchAdd) {
			title += " " + name
		}
	}
	if s.Test.Latency() {
		return title + " Latency Test"
	}
	return title + when(s.Bidirectional.Value, " Bidirectional") + " BW Test"
}

// perftestSetting is one line above the table.
type perftestSetting struct {
	name, value, unit string
	numeric           bool
}

func perftestSettings(r row) (settings []perftestSetting) {
	text := func(name, value string) {
		if value != "" {
			settings = append(settings, perftestSetting{name: name, value: value})
		}
	}
	number := func(name string, value int, unit string) {
		settings = append(settings, perftestSetting{name, strconv.Itoa(value), unit, true})
	}
	route := r.Route
	text("Peer", r.Target.String())
	text("Device", route.Device)
	text("Connection type", strings.ToUpper(string(r.Spec.Transport)))
	if r.Spec.Transport.IsVerbs() {
		number("Number of qps", r.Spec.QPs.Or(1), "")
		number("Mtu", int(route.MTU), "[B]")
	}
	text("Link type", map[spec.LinkLayer]string{spec.InfiniBand: "IB", spec.RoCE: "Ethernet", spec.IWARP: "Ethernet"}[route.LinkLayer])
	if route.GID != nil {
		number("GID index", route.GID.Index, "")
	}
	if route.GPU != nil {
		text("Memory", route.GPU.String())
	}
	if route.PeerGPU != nil {
		text("Peer memory", route.PeerGPU.String())
	}
	return settings
}
