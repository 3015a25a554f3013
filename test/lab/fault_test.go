//go:build lab

package lab

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

// path is one rail from one guest to another.
type path struct {
	from, to *Guest
	rail     int
}

// arrivals sends UDP datagrams, and counts those that get past both guests' faults.
// To the faults, any datagram for RoCEPort is RDMA traffic.
func (p path) arrivals(t *testing.T, port, size, count int) int {
	t.Helper()
	table, undo, err := p.to.addTable(t.Context(), p.rail, "100", "counter drop", []string{fmt.Sprintf("udp dport %d", port)})
	if err != nil {
		t.Fatal(err)
	}
	defer step(t, undo)
	// The switch keeps order, so the answer to a ping shows that everything before it has arrived.
	p.from.MustRun(t, fmt.Sprintf(`exec 3>/dev/udp/%s/%d; for _ in {1..%d}; do printf %%%ds . >&3; done
		until busybox ping -c 1 -W 1 %[1]s; do :; done`, p.to.Addr(p.rail), port, count, size))
	return int(must(t, (&Counter{guest: p.to, table: table}).Packets))
}

var fastestPing = regexp.MustCompile(`min/avg/max = ([\d.]+)/`)

func (p path) ping(t *testing.T) time.Duration {
	t.Helper()
	output := p.from.MustRun(t, fmt.Sprintf("busybox ping -c 3 -i 0.1 %s", p.to.Addr(p.rail)))
	rtt, err := time.ParseDuration(fastestPing.FindStringSubmatch(output)[1] + "ms")
	if err != nil {
		t.Fatal(err)
	}
	return rtt
}

var pingpongTime = regexp.MustCompile(`([\d.]+) usec/iter`)

// exchange times one RC message in each direction.
func (p path) exchange(t *testing.T, size int) time.Duration {
	t.Helper()
	pingpong := fmt.Sprintf("exec ibv_rc_pingpong -e -d rxe%d -g 1 -n 1 -s %d ", p.rail, size)
	p.to.MustStart(t, pingpong)
	awaitListener(t, p.to, 18515)
	output := p.from.MustRun(t, pingpong+p.to.Name())
	elapsed, err := time.ParseDuration(pingpongTime.FindStringSubmatch(output)[1] + "us")
	if err != nil {
		t.Fatal(err)
	}
	return elapsed
}

func within[T int | time.Duration](t *testing.T, what string, got, least, most T) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s: got %v, want %v to %v", what, got, least, most)
	}
}

func testFaults(t *testing.T, l *Lab) {
	const otherPort = 9
	a, b := l.Guest("a"), l.Guest("b")
	rail0, rail1 := path{a, b, 0}, path{a, b, 1}
	rail0.ping(t) // fills the neighbour tables
	rail1.ping(t)

	t.Run("delays add up", func(t *testing.T) {
		const delay = 250 * time.Millisecond
		mend := a.MustInject(t, 1, Delay(AllTraffic, delay))
		a.MustInject(t, 1, Delay(RDMATraffic, 2*delay))
		within(t, "ping", rail1.ping(t), delay, 2*delay)
		within(t, "ping on the other rail", rail0.ping(t), 0, delay)
		within(t, "RDMA", rail1.exchange(t, 64), 3*delay, time.Minute)
		mend()
		within(t, "ping with only RDMA delayed", rail1.ping(t), 0, delay)
	})
	t.Run("rate cap", func(t *testing.T) {
		a.MustInject(t, 1, RateCap(RDMATraffic, 1_000_000))
		within(t, "half a megabit", rail1.exchange(t, 62_500), 500*time.Millisecond, time.Minute)
	})
	// The bounds on random loss are six standard deviations.
	t.Run("outgoing loss", func(t *testing.T) {
		a.MustInject(t, 1, LossOut(RDMATraffic, 25))
		within(t, "RDMA packets", rail1.arrivals(t, RoCEPort, 64, 400), 248, 352)
		equal(t, "other packets", rail1.arrivals(t, otherPort, 64, 50), 50)
	})
	t.Run("incoming loss", func(t *testing.T) {
		b.MustInject(t, 1, LossIn(AllTraffic, 25))
		within(t, "packets", rail1.arrivals(t, otherPort, 64, 400), 248, 352)
	})
	t.Run("all RDMA dropped", func(t *testing.T) {
		for _, fault := range []Fault{DropRDMA(), LossIn(RDMATraffic, 100)} {
			mend := b.MustInject(t, 1, fault)
			equal(t, fault.String(), rail1.arrivals(t, RoCEPort, 64, 10), 0)
			equal(t, "on the other rail", rail0.arrivals(t, RoCEPort, 64, 10), 10)
			mend()
		}
	})
	t.Run("MTU black hole", func(t *testing.T) {
		const headers = 28
		b.MustInject(t, 1, MTUBlackHole(RDMATraffic, 600))
		equal(t, "packets that fit", rail1.arrivals(t, RoCEPort, 600-headers, 10), 10)
		equal(t, "larger packets", rail1.arrivals(t, RoCEPort, 601-headers, 10), 0)
	})
	t.Run("one flow dropped", func(t *testing.T) { testDropFlow(t, rail1) })
	t.Run("TCP port dropped", func(t *testing.T) {
		// Nothing listens. curl gives 7 for a refusal, and 28 for silence.
		dial := func(from, to *Guest, seconds int) int {
			_, err := from.Run(t.Context(), fmt.Sprintf("curl -q --noproxy '*' -m %d %s:%d", seconds, to.Name(), ExporterPort))
			return ExitCode(err)
		}
		mend := b.MustInject(t, 0, DropTCPPort(ExporterPort))
		equal(t, "inwards", dial(a, b, 1), 28)
		equal(t, "outwards", dial(b, a, 1), 28)
		mend()
		equal(t, "mended", dial(a, b, 60), 7)
	})
	t.Run("link down", func(t *testing.T) {
		const states = "cat /sys/class/infiniband/rxe[01]/ports/1/state"
		mend := b.MustInject(t, 1, LinkDown())
		equal(t, "states", b.MustRun(t, states), "4: ACTIVE\n1: DOWN\n")
		mend()
		equal(t, "states when mended", b.MustRun(t, states), "4: ACTIVE\n4: ACTIVE\n")
	})
	t.Run("bad faults", func(t *testing.T) {
		for want, fault := range map[string]Fault{"positive": Delay(AllTraffic, 0), "100 percent": LossOut(AllTraffic, 101), "no rail 2": DropRDMA()} {
			if _, err := a.Inject(t.Context(), 2, fault); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want an error with %q", fault, err, want)
			}
		}
	})
	t.Run("all mended", func(t *testing.T) {
		for _, g := range l.Guests() {
			equal(t, "rules and qdiscs", g.MustRun(t, "nft list ruleset; tc qdisc | sed -n /netem/p"), "")
		}
		equal(t, "packets", rail1.arrivals(t, RoCEPort, 1000, 50), 50)
	})
}

// testDropFlow drops the flow of the next UD QP but one. Soft-RoCE numbers QPs in sequence.
func testDropFlow(t *testing.T, p path) {
	pingpong := fmt.Sprintf("exec ibv_ud_pingpong -e -d rxe%d -g 1 -n 1 -s 64 ", p.rail)
	serve := func() {
		p.to.MustStart(t, pingpong)
		awaitListener(t, p.to, 18515)
	}
	serve()
	output := p.from.MustRun(t, pingpong+p.to.Name())
	qpn, _ := strconv.ParseUint(regexp.MustCompile(`local address:.* QPN 0x(\w+)`).FindStringSubmatch(output)[1], 16, 32)
	port := SourcePort(uint32(qpn + 2))
	p.to.MustInject(t, p.rail, DropFlow(port))
	serve()
	p.from.MustRun(t, pingpong+p.to.Name())

	arrived := must(t, func(ctx context.Context) (*Counter, error) {
		return p.to.CountPackets(ctx, p.rail, fmt.Sprintf("udp sport %d", port))
	})
	defer step(t, arrived.Close)
	serve()
	before := p.to.MustHWCounters(t, p.rail)["rcvd_pkts"]
	p.from.MustStart(t, pingpong+p.to.Name())
	rig.Until(t, "the flow's packet arrives", func() bool { return must(t, arrived.Packets) == 1 })
	equal(t, "packets that reached the device", p.to.MustHWCounters(t, p.rail)["rcvd_pkts"], before)
}
