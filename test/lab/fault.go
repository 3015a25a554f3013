package lab

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"
)

// Well-known ports, for DropTCPPort and CountPackets.
const (
	RoCEPort   = 4791
	RDSTCPPort = 16385
)

// Traffic says which packets a fault applies to.
type Traffic int

// The kinds of traffic.
const (
	AllTraffic  Traffic = iota // everything on the rail, control traffic and ARP included
	RDMATraffic                // RoCE v2 alone, which carries RDS over RDMA too
)

func (t Traffic) String() string {
	if t == RDMATraffic {
		return "RDMA traffic"
	}
	return "all traffic"
}

// match returns the traffic as an nftables expression.
func (t Traffic) match() string {
	if t == RDMATraffic {
		return fmt.Sprintf("udp dport %d", RoCEPort)
	}
	return ""
}

// Fault is something that can go wrong with one guest's port on one rail. Faults add up, and are undone in any order.
type Fault struct {
	name    string
	invalid error
	apply   func(ctx context.Context, g *Guest, rail int) (Undo, error)
}

func (f Fault) String() string { return f.name }

// require marks the fault as invalid unless ok holds.
func (f Fault) require(ok bool, rule string) Fault {
	if !ok {
		f.invalid = errors.New(rule)
	}
	return f
}

// Undo mends a fault. It does nothing when the fault is already mended or the guest is off.
type Undo func(context.Context) error

// Inject applies a fault to the guest's port on a rail.
func (g *Guest) Inject(ctx context.Context, rail int, fault Fault) (Undo, error) {
	var undo Undo
	err := errors.Join(fault.invalid, g.checkRail(rail))
	if err == nil {
		undo, err = fault.apply(ctx, g, rail)
	}
	if err != nil {
		return nil, fmt.Errorf("inject %s: %w", fault, err)
	}
	return once(undo), nil
}

func (g *Guest) checkRail(rail int) error {
	if rail < 0 || rail >= g.lab.opts.Rails {
		return fmt.Errorf("no rail %d: the lab has %d, counted from 0", rail, g.lab.opts.Rails)
	}
	return nil
}

func once(undo Undo) Undo {
	var mu sync.Mutex
	var done bool
	return func(ctx context.Context) error {
		mu.Lock()
		defer mu.Unlock()
		if done {
			return nil
		}
		if err := undo(ctx); err != nil && !errors.Is(err, ErrOff) {
			return err
		}
		done = true
		return nil
	}
}

// Delay holds back each outgoing packet, so a round trip grows by the delay once.
func Delay(traffic Traffic, delay time.Duration) Fault {
	return shaped(fmt.Sprintf("%s delay of %s", delay, traffic), netem{traffic: traffic, delay: delay}).
		require(delay > 0, "a delay must be positive")
}

// LossOut loses outgoing packets at random.
func LossOut(traffic Traffic, percent float64) Fault {
	return shaped(fmt.Sprintf("%g%% outgoing loss of %s", percent, traffic), netem{traffic: traffic, loss: percent / 100}).
		require(percent > 0 && percent <= 100, "loss must be above 0 and at most 100 percent")
}

// RateCap limits the outgoing rate.
func RateCap(traffic Traffic, bitsPerSecond int64) Fault {
	return shaped(fmt.Sprintf("%d bit/s cap on %s", bitsPerSecond, traffic), netem{traffic: traffic, rate: bitsPerSecond}).
		require(bitsPerSecond >= 8, "a rate must be at least 8 bit/s")
}

// LossIn loses incoming packets at random. It spares ARP.
func LossIn(traffic Traffic, percent float64) Fault {
	return dropped(fmt.Sprintf("%g%% incoming loss of %s", percent, traffic), traffic.match()+" "+atRandom(percent)).
		require(percent >= 0.01 && percent <= 100, "loss must be from 0.01 to 100 percent")
}

// atRandom matches a share of packets. nft refuses a bound that numgen cannot give, so "lt 10000" would fail at 100%.
func atRandom(percent float64) string {
	return fmt.Sprintf("numgen random mod 10000 le %.0f", math.Round(percent*100)-1)
}

// DropRDMA drops all incoming RDMA traffic, and leaves the link up and control traffic alone.
func DropRDMA() Fault { return dropped("drop of all incoming RDMA traffic", RDMATraffic.match()) }

// MTUBlackHole silently drops incoming IP packets of more than size bytes.
func MTUBlackHole(traffic Traffic, size int) Fault {
	return dropped(fmt.Sprintf("black hole for %s over %d bytes", traffic, size), fmt.Sprintf("%s meta length gt %d", traffic.match(), size)).
		require(size > 0, "a size must be positive")
}

// DropFlow drops incoming RDMA traffic from one UDP source port, as one bad path among equal-cost ones would.
func DropFlow(sourcePort uint16) Fault {
	return dropped(fmt.Sprintf("drop of RDMA traffic from UDP port %d", sourcePort), fmt.Sprintf("%s udp sport %d", RDMATraffic.match(), sourcePort))
}

// SourcePort returns the UDP source port that Soft-RoCE gives the packets of a UD QP.
// It does not hold for a connected QP.
func SourcePort(qpn uint32) uint16 { return 0xC000 + uint16((qpn*0x61C88647)>>18) }

// DropTCPPort drops incoming TCP segments to or from a port, so it cuts connections whichever side opened them.
// ExporterPort cuts control traffic, and RDSTCPPort cuts RDS over TCP. The guest's URL still answers.
func DropTCPPort(port uint16) Fault {
	return dropped(fmt.Sprintf("drop of TCP port %d", port), fmt.Sprintf("tcp dport %d", port), fmt.Sprintf("tcp sport %d", port))
}

// LinkDown takes the port down. Its undo returns when the RDMA port is active and has its IPv4 GID again.
func LinkDown() Fault {
	return Fault{name: "link down", apply: func(ctx context.Context, g *Guest, rail int) (Undo, error) {
		ip := g.Addr(rail).As4()
		up := fmt.Sprintf(`ip link set eth%d up
			cd /sys/class/infiniband/rxe%[1]d/ports/1 2>/dev/null || exit 0
			for _ in {1..300}; do
				grep -q ACTIVE state && grep -qs ffff:%x:%x gids/[0-9] && exit
				sleep 0.1
			done
			echo the port did not come back; exit 1`, rail, ip[:2], ip[2:])
		return g.change(ctx, fmt.Sprintf("ip link set eth%d down", rail), up)
	}}
}

// dropped drops on input. A drop on output is an error to the sender, which breaks its QP.
func dropped(name string, matches ...string) Fault {
	return Fault{name: name, apply: func(ctx context.Context, g *Guest, rail int) (Undo, error) {
		_, undo, err := g.addTable(ctx, rail, "filter", "drop", matches)
		return undo, err
	}}
}

// addTable gives each fault or counter an nftables table of its own, which acts on the rail's incoming packets.
func (g *Guest) addTable(ctx context.Context, rail int, priority, action string, matches []string) (string, Undo, error) {
	table := fmt.Sprintf("inet lab%d", g.tables.Add(1))
	var rules strings.Builder
	for _, match := range matches {
		fmt.Fprintf(&rules, "iifname eth%d %s %s; ", rail, match, action)
	}
	definition := fmt.Sprintf("table %s { chain input { type filter hook input priority %s; %s}; }", table, priority, &rules)
	undo, err := g.change(ctx, "nft "+Quote(definition), "nft delete table "+table)
	return table, undo, err
}

// change runs a script, and returns an Undo that runs another.
func (g *Guest) change(ctx context.Context, do, undo string) (Undo, error) {
	if _, err := g.Run(ctx, do); err != nil {
		return nil, err
	}
	return func(ctx context.Context) error {
		_, err := g.Run(ctx, undo)
		return err
	}, nil
}
