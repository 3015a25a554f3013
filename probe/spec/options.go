package spec

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"time"
)

var (
	latencyTests   = []Test{SendLat, WriteLat, ReadLat, AtomicLat}
	bandwidthTests = []Test{SendBW, WriteBW, ReadBW, AtomicBW}
	sendTests      = []Test{SendLat, SendBW}
	pushTests      = []Test{SendLat, SendBW, WriteLat, WriteBW}
	sizedTests     = []Test{SendLat, SendBW, WriteLat, WriteBW, ReadLat, ReadBW, Stress}
	perfTests      = slices.Concat(latencyTests, bandwidthTests)

	everyProbe   = over(nil)
	anyVerbs     = over(nil, RC, UC, UD)
	verbsSession = over(perfTests, RC, UC, UD)
	verbsStream  = over(bandwidthTests, RC, UC, UD)
	anyRDS       = over(nil, RDSSocket)
	stressOnly   = over([]Test{Stress})
	udPing       = over([]Test{Ping}, UD)
)

const no = "false"

// options is the one declaration of every option.
var options = slices.Concat(workOptions, thresholdOptions, pathOptions, verbsOptions, gpuOptions, rdsOptions, libfabricOptions)

var workOptions = grouped("Work",
	Option{Name: "test", Default: "read_lat, or send_lat over a transport other than rc", varying: true, scope: everyProbe,
		Help:  "What to measure. The names of perftest's and qperf's tests work too.",
		field: bare(choice(Tests()...), func(s *Spec) *Test { return &s.Test })},
	Option{Name: "transport", Short: 'c', Default: "rc; ud for ping, rds for stress", varying: true, scope: everyProbe,
		Help:  "What carries the test.",
		field: bare(choice(Transports()...), func(s *Spec) *Transport { return &s.Transport })},
	Option{Name: "size", Short: 's', Default: "latency 8B; bandwidth 64KiB, or one MTU over ud; stress 1KiB", varying: true, scope: over(sizedTests),
		Help:  "Payload of one message.",
		field: size(1, GiB).at(func(s *Spec) *Opt[Size] { return &s.Size })},
	Option{Name: "iterations", Short: 'n', Default: "latency 1000; ping 32", varying: true, scope: everyProbe,
		Help:  "Stop after this many messages. If you set this without duration, the default time limit does not apply.",
		field: integer(1, math.MaxInt32).at(func(s *Spec) *Opt[int] { return &s.Iterations })},
	Option{Name: "duration", Short: 'D', Default: "100ms; ping 1s", varying: true, scope: everyProbe,
		Help:  "Stop sending after this long. If you set this without iterations, the default number of messages does not apply.",
		field: span(time.Millisecond, 24*time.Hour).at(func(s *Spec) *Opt[time.Duration] { return &s.Duration })},
	Option{Name: "timeout", Default: "the duration plus 5s, and 15s for each end on a GPU", varying: true, local: true, scope: everyProbe,
		Help:  "Give up after this long, set-up included.",
		field: span(10*time.Millisecond, 25*time.Hour).at(func(s *Spec) *Opt[time.Duration] { return &s.Timeout })},
	Option{Name: "depth", Short: 't', Default: "128 for each QP, or less if the adapter, memory or timeout demand; ofi 64; stress 1", varying: true,
		scope: over(bandwidthTests, RC, UC, UD, RDSSocket, OFI).and(stressOnly),
		Help:  "Messages in flight.",
		field: integer(1, 32768).at(func(s *Spec) *Opt[int] { return &s.Depth })},
	Option{Name: "bidirectional", Short: 'b', Default: no, scope: verbsStream,
		Help:  "Both ends stream at once. The bandwidth is the sum of the two directions.",
		field: boolean.at(func(s *Spec) *Opt[bool] { return &s.Bidirectional })},
	Option{Name: "reversed", Default: no, scope: verbsStream,
		Help:  "Reverse the direction: the peer sends, reads or writes, and this end is the target.",
		field: boolean.at(func(s *Spec) *Opt[bool] { return &s.Reversed })},
	Option{Name: "verify", Default: no, scope: over(append(slices.Clone(perfTests), Stress)),
		Help:  "Compare every payload with what was sent. It lowers the bandwidth, and lengthens a large write_lat.",
		field: boolean.at(func(s *Spec) *Opt[bool] { return &s.Verify })},
	Option{Name: "socket_buffer", Default: "the kernel's, or what the test needs", varying: true,
		scope: over(sizedTests, RDSSocket, TCP),
		Help:  "Send and receive buffer of each socket.",
		field: size(4*KiB, GiB).at(func(s *Spec) *Opt[Size] { return &s.SocketBuffer })},
	Option{Name: "cpu", Default: "the adapter's NUMA node", varying: true, local: true, scope: verbsSession,
		Help:  "Pin this end's timed loop to one core.",
		field: integer(0, 1023).at(func(s *Spec) *Opt[int] { return &s.CPU })},
	Option{Name: "peer_cpu", Default: "the adapter's NUMA node", varying: true, scope: verbsSession,
		Help:  "Pin the peer's loop to one core, which its limits.cpus must list.",
		field: integer(0, 1023).at(func(s *Spec) *Opt[int] { return &s.PeerCPU })},
)

var thresholdOptions = grouped("Thresholds",
	Option{Name: "max_rtt", Default: "none", varying: true, local: true, scope: over(append(slices.Clone(latencyTests), Stress, Ping)),
		Help:  "Fail when the median round trip is longer.",
		field: span(time.Nanosecond, time.Hour).at(func(s *Spec) *Opt[time.Duration] { return &s.MaxRTT })},
	Option{Name: "min_bandwidth", Default: "none", varying: true, local: true, scope: over(append(slices.Clone(bandwidthTests), Stress)),
		Help:  "Fail below this bandwidth. A percentage is of the slower port's rate, or of twice that rate in a bidirectional test.",
		field: rate.at(func(s *Spec) *Opt[Rate] { return &s.MinBandwidth })},
	Option{Name: "max_loss", Default: "1% for ping, else none", varying: true, local: true, scope: over(nil, UC, UD).and(over([]Test{Ping}, RDSSocket)),
		Help:  "Fail when a larger share of the messages is lost.",
		field: share.at(func(s *Spec) *Opt[float64] { return &s.MaxLoss })},
)

var pathOptions = grouped("Path",
	Option{Name: "device", Short: 'd', Default: "the first on a rail that both ends have", varying: true, local: true, scope: anyVerbs,
		Help:  "This end's RDMA device.",
		field: identifier.at(func(s *Spec) *Opt[string] { return &s.Device })},
	Option{Name: "port", Short: 'i', Default: "the first that is active", varying: true, local: true, scope: anyVerbs,
		Help:  "The port of this end's device.",
		field: integer(1, 255).at(func(s *Spec) *Opt[int] { return &s.Port })},
	Option{Name: "gid_index", Short: 'x', Default: "chosen by type and address", varying: true, local: true, scope: anyVerbs,
		Help:  "This end's GID. On InfiniBand it also turns the global header on.",
		field: integer(0, 255).at(func(s *Spec) *Opt[int] { return &s.GIDIndex })},
	Option{Name: "peer_device", Default: "the one on the same rail", varying: true, local: true, scope: anyVerbs,
		Help:  "The peer's RDMA device.",
		field: identifier.at(func(s *Spec) *Opt[string] { return &s.PeerDevice })},
	Option{Name: "peer_port", Default: "the one on the same rail", varying: true, local: true, scope: anyVerbs,
		Help:  "The port of the peer's device.",
		field: integer(1, 255).at(func(s *Spec) *Opt[int] { return &s.PeerPort })},
	Option{Name: "peer_gid_index", Default: "chosen by type and address", varying: true, local: true, scope: anyVerbs,
		Help:  "The peer's GID.",
		field: integer(0, 255).at(func(s *Spec) *Opt[int] { return &s.PeerGIDIndex })},
	Option{Name: "peer_address", Default: "for rds and ofi the fabric address that the peer advertises, else the target's", varying: true, local: true,
		scope: over(nil, RDSSocket, OFI, TCP),
		Help:  "The peer's address on the data path.",
		field: address.at(func(s *Spec) *Opt[netip.Addr] { return &s.PeerAddress })},
	Option{Name: "mtu", Short: 'm', Default: "the smaller of the two ports'", varying: true, scope: anyVerbs,
		Help:  "Path MTU.",
		field: among(anySize, 256, 512, KiB, 2*KiB, 4*KiB).at(func(s *Spec) *Opt[Size] { return &s.MTU })},
	Option{Name: "pkey", Default: "the default partition, else one that both ends are in", varying: true, local: true, scope: anyVerbs,
		Help:  "Partition key, by value. Each end finds its own index.",
		field: partitionKey.at(func(s *Spec) *Opt[int] { return &s.PKey })},
	Option{Name: "service_level", Short: 'S', Default: "0", scope: anyVerbs,
		Help:  "Service level, in both directions. RoCE takes its low three bits as the VLAN priority.",
		field: integer(0, 15).at(func(s *Spec) *Opt[int] { return &s.ServiceLevel })},
	Option{Name: "dscp", Default: "0", scope: over(nil, RC, UC, UD, TCP),
		Help:  "DSCP mark, in both directions. On InfiniBand it turns the global header on, which carries it.",
		field: dscp.at(func(s *Spec) *Opt[int] { return &s.DSCP })},
	Option{Name: "flow_label", Default: "0", scope: verbsSession,
		Help:  "Flow label, from which RoCE v2 derives the UDP source port. With 0 the adapter picks one.",
		field: integer(0, 1<<20-1).at(func(s *Spec) *Opt[int] { return &s.FlowLabel })},
	Option{Name: "static_rate", Default: "the link's", varying: true, scope: verbsSession,
		Help:  "Have the adapter pace its packets at this rate.",
		field: staticRate.at(func(s *Spec) *Opt[Rate] { return &s.StaticRate })},
)

var partitionKey = syntax[int]{parse: parseInteger, format: func(key int) string { return fmt.Sprintf("%#04x", key) }}.
	where("0x0001 to 0xffff", func(key int) error {
		if key < 0 || key > 0xffff || key&0x7fff == 0 {
			return fmt.Errorf("%#x is not a partition key: give its value, such as 0x8001, and not its index", key)
		}
		return nil
	})

var dscp = anyInteger.where("0 to 63", func(v int) error {
	switch {
	case v > 63 && v < 256:
		return fmt.Errorf("%d is out of range: choose 0 to 63. It looks like a whole traffic class byte. For that, use a dscp of %d", v, v>>2)
	case v < 0 || v > 63:
		return fmt.Errorf("%d is out of range: choose 0 to 63", v)
	}
	return nil
})

// staticRate takes the rates for which verbs has a code.
var staticRate = func() syntax[Rate] {
	var rates []Rate
	for _, gbit := range []float64{2.5, 5, 10, 14, 20, 25, 28, 30, 40, 50, 56, 60, 80, 100, 112, 120, 168, 200, 300, 400, 600, 800, 1200} {
		rates = append(rates, Rate{BytesPerSecond: gbit * 1e9 / 8})
	}
	return among(rate, rates...)
}()
