package fleet

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/links"
	"github.com/fabric-exporter/fabric_exporter/internal/printable"
)

// names remembers what reverse DNS calls the routers' addresses.
type names struct {
	resolver Resolver // nil where it is not asked
	known    map[string]dnsName
}

type dnsName struct {
	name     string // empty for none
	askAgain time.Time
	// wanted is when a round last needed it.
	wanted time.Time
}

// learn looks up a bounded number of addresses, the suspects' first. A suspect thus has its name
// when it is first published, and its series does not change under an alert.
func (n *names) learn(ctx context.Context, f links.Findings, now time.Time) {
	const mostInRound, atOnce, timeout, stands = 200, 16, time.Second, time.Hour
	if n.resolver == nil {
		return
	}
	if n.known == nil {
		n.known = map[string]dnsName{}
	}
	var due []string
	want := func(s links.Switch, address string, urgent bool) {
		if s.Name != "" || address == "" {
			return
		}
		entry := n.known[address]
		if entry.wanted.Equal(now) {
			return
		}
		// A suspect keeps the name that it has.
		if _, err := netip.ParseAddr(address); err == nil && len(due) < mostInRound && (entry.askAgain.IsZero() || !urgent && now.After(entry.askAgain)) {
			due = append(due, address)
		}
		entry.wanted = now
		n.known[address] = entry
	}
	for _, s := range f.Suspects {
		want(s.Switch, s.Switch.ID, true)
		for _, l := range s.Links {
			want(l.From.Switch, addressOf(l.From), true)
			want(l.To.Switch, addressOf(l.To), true)
		}
	}
	for _, network := range f.Topology.Networks {
		for _, s := range network.Switches {
			want(s, s.ID, false)
		}
	}
	maps.DeleteFunc(n.known, func(_ string, entry dnsName) bool { return now.Sub(entry.wanted) > stands })

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	found := make([]string, len(due))
	var lookups errgroup.Group
	lookups.SetLimit(atOnce)
	for i, address := range due {
		lookups.Go(func() error {
			if all, _ := n.resolver.LookupAddr(ctx, address); len(all) > 0 { // without an answer, the address serves
				found[i] = printable.Name(strings.TrimSuffix(all[0], "."))
			}
			return nil
		})
	}
	_ = lookups.Wait() // none returns an error
	for i, address := range due {
		n.known[address] = dnsName{cmp.Or(found[i], n.known[address].name), now.Add(stands), now}
	}
}

// addressOf prefers an end's address on the link itself.
func addressOf(e links.End) string { return cmp.Or(e.Port.Node(), e.ID) }

// ofSwitch returns a name where one is known, and otherwise an address. It is empty for a router that does not answer traces.
func (n *names) ofSwitch(s links.Switch) string { return cmp.Or(s.Name, n.known[s.ID].name, s.ID) }

// ofEnd names a link's switch and port. Where the switch has a name and the port has none, its address tells parallel links apart.
func (n *names) ofEnd(e links.End, s site) (switchName, port string) {
	address := addressOf(e)
	switchName = cmp.Or(e.Name, n.known[address].name, address)
	port = cmp.Or(s.routers[e.Port.Port()].Port, e.Port.Port(), s.routers[e.Port.Node()].Port)
	if port == "" && switchName != address {
		port = e.Port.Node()
	}
	return switchName, port
}
