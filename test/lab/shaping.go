package lab

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// netem is what one fault does to outgoing packets.
type netem struct {
	traffic Traffic
	delay   time.Duration
	loss    float64 // 0 to 1
	rate    int64   // bits a second; 0 is no cap
}

// shaping holds the outgoing faults of one port. An interface has one root qdisc, so they share a tree:
// netem 1: takes all traffic, and under it prio 2: passes RDMA traffic through netem 3: as well.
type shaping struct {
	mu     sync.Mutex
	active []*netem
}

func shaped(name string, effect netem) Fault {
	return Fault{name: name, apply: func(ctx context.Context, g *Guest, rail int) (Undo, error) {
		s, own := &g.shaping[rail], new(effect)
		set := func(ctx context.Context, on bool) error {
			s.mu.Lock()
			defer s.mu.Unlock()
			next := slices.DeleteFunc(slices.Clone(s.active), func(n *netem) bool { return n == own })
			if on {
				next = append(next, own)
			}
			if _, err := g.Run(ctx, shapingScript(rail, s.active, next)); err != nil {
				return err
			}
			s.active = next
			return nil
		}
		return func(ctx context.Context) error { return set(ctx, false) }, set(ctx, true)
	}}
}

// shapingScript changes a port's qdiscs in place, so that no queued packet is lost by the change itself.
func shapingScript(rail int, before, after []*netem) string {
	lines := []string{"tc -batch - <<END", "qdisc replace dev DEV root handle 1: " + combine(after, AllTraffic)}
	if len(before) == 0 {
		lines = append(lines,
			"qdisc replace dev DEV parent 1:1 handle 2: prio bands 2 priomap"+strings.Repeat(" 1", 16),
			fmt.Sprintf("filter add dev DEV parent 2: prio 1 protocol ip u32 match ip protocol 17 0xff match ip dport %d 0xffff flowid 2:1", RoCEPort),
			fmt.Sprintf("filter add dev DEV parent 2: prio 2 protocol ipv6 u32 match ip6 protocol 17 0xff match ip6 dport %d 0xffff flowid 2:1", RoCEPort))
	}
	lines = append(lines, "qdisc replace dev DEV parent 2:1 handle 3: "+combine(after, RDMATraffic), "END")
	if len(after) == 0 {
		// Packets that are still held leave first; a port that never idles is given two seconds.
		lines = append(lines,
			`for _ in {1..20}; do [[ $(tc -s qdisc show dev DEV root) =~ backlog\ [1-9] ]] || break; sleep 0.1; done`,
			"tc qdisc delete dev DEV root")
	}
	return strings.ReplaceAll(strings.Join(lines, "\n"), "DEV", fmt.Sprintf("eth%d", rail))
}

// combine returns the one netem that acts as all the faults on a kind of traffic do together.
func combine(faults []*netem, traffic Traffic) string {
	var sum netem
	for _, n := range faults {
		if n.traffic != traffic {
			continue
		}
		sum.delay += n.delay
		sum.loss += n.loss * (1 - sum.loss)
		if n.rate != 0 && (sum.rate == 0 || n.rate < sum.rate) {
			sum.rate = n.rate
		}
	}
	return fmt.Sprintf("netem limit 10000 delay %dus loss %.4f%% rate %dbit", sum.delay.Microseconds(), sum.loss*100, sum.rate)
}
