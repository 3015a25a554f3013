package mesh

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/mesh/discovery"
	"github.com/fabric-exporter/fabric_exporter/internal/netif"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Listing is the peer list, and this host's place in it.
type Listing struct {
	discovery.List
	// Self holds the entries of Peers that are this host. The first is its place in the graph.
	Self []discovery.Peer
}

// Listed reports whether this host is in its own list. If not, hosts with the same list never probe it.
func (l Listing) Listed() bool { return len(l.Self) > 0 }

// OwnLabels returns this host's labels in the list.
func (l Listing) OwnLabels() map[string]string {
	if !l.Listed() {
		return nil
	}
	return l.Self[0].Labels.Map()
}

// rackOf returns the rack of a listed host, or "" where entries with several ports leave that open.
func (l Listing) rackOf(host string) (rack string) {
	found := false
	for _, p := range l.Peers {
		if p.Target.Host != host {
			continue
		}
		if found && p.Labels.Get("rack") != rack {
			return ""
		}
		rack, found = p.Labels.Get("rack"), true
	}
	return rack
}

// Others returns the peers that are not this host.
func (l Listing) Others() []discovery.Peer {
	return slices.DeleteFunc(slices.Clone(l.Peers), func(p discovery.Peer) bool {
		return slices.ContainsFunc(l.Self, func(self discovery.Peer) bool { return self.Target == p.Target })
	})
}

// Discover reads the sources once, for a command that runs no mesh. A source that failed is in Sources.
func Discover(ctx context.Context, c *config.Config, o Options) Listing {
	list := discovery.Once(ctx, c.Peers, o.Discovery)
	return Listing{List: list, Self: o.identity().find(list.Peers, nil)}
}

// identity is how this host knows itself.
type identity struct {
	name      string
	listen    []netip.AddrPort
	addresses []netip.Addr
}

func (o Options) identity() identity {
	id := identity{name: strings.TrimSuffix(strings.ToLower(o.Name), "."), listen: o.Listen}
	if len(id.listen) == 0 {
		id.listen = []netip.AddrPort{netip.AddrPortFrom(netip.Addr{}, spec.DefaultPort)}
	}
	if o.Addresses != nil {
		id.addresses = o.Addresses()
		return id
	}
	own, _ := netif.Prefixes() // without them the host still knows its name and loopback
	for _, prefix := range own {
		id.addresses = append(id.addresses, prefix.Addr())
	}
	return id
}

// Listening adds an address that the exporter has turned out to listen on, such as that of a socket from systemd.
func (m *Mesh) Listening(address netip.AddrPort) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !slices.Contains(m.listen, address) {
		m.listen = append(m.listen, address)
		m.poke()
	}
}

func (m *Mesh) identity() identity {
	o := m.options
	m.mu.Lock()
	o.Listen = slices.Clone(m.listen)
	m.mu.Unlock()
	return o.identity()
}

// serves reports whether a call to this address and port would reach this process.
func (id identity) serves(addr netip.Addr, port uint16) bool {
	addr = addr.Unmap().WithZone("")
	return slices.ContainsFunc(id.listen, func(l netip.AddrPort) bool {
		if bound := l.Addr().Unmap().WithZone(""); bound.IsValid() && !bound.IsUnspecified() {
			return l.Port() == port && bound == addr
		}
		return l.Port() == port && (addr.IsLoopback() || slices.Contains(id.addresses, addr))
	})
}

func (id identity) listensOn(port uint16) bool {
	return slices.ContainsFunc(id.listen, func(l netip.AddrPort) bool { return l.Port() == port })
}

// extends reports whether full is short with a domain after it.
func extends(full, short string) bool {
	rest, ok := strings.CutPrefix(full, short)
	return ok && strings.HasPrefix(rest, ".")
}

// literal reads an address, without the cost of an error for each of 10,000 names.
func literal(host string) (netip.Addr, bool) {
	if host == "localhost" {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), true
	}
	if host == "" || (host[0] < '0' || host[0] > '9') && !strings.Contains(host, ":") {
		return netip.Addr{}, false
	}
	addr, err := netip.ParseAddr(host)
	return addr, err == nil
}

// find returns the entries that are this host. It resolves no name.
func (id identity) find(peers []discovery.Peer, aliases map[spec.Target]bool) []discovery.Peer {
	var exact, similar, otherPort, byAddress []discovery.Peer
	for _, p := range peers {
		host := strings.TrimSuffix(p.Target.Host, ".")
		addr, isAddress := literal(host)
		switch {
		case aliases[p.Target] || isAddress && id.serves(addr, p.Target.Port):
			byAddress = append(byAddress, p)
		case isAddress || host != id.name && !extends(host, id.name) && !extends(id.name, host):
		case !id.listensOn(p.Target.Port):
			otherPort = append(otherPort, p)
		case host == id.name:
			exact = append(exact, p)
		default:
			similar = append(similar, p)
		}
	}
	switch {
	case len(exact) > 0:
		return append(exact, byAddress...)
	case len(similar) == 1: // of gpu1.east and gpu1.west, the name gpu1 does not tell which this is
		return append(similar, byAddress...)
	case len(similar)+len(byAddress) == 0 && len(otherPort) == 1: // behind a port mapping
		return otherPort
	}
	return byAddress
}

// checkAlias is for a neighbour that gave this host's own name. If its address is this host's too, it
// is this host under another name, such as gpu001-ib.
func (m *Mesh) checkAlias(ctx context.Context, target spec.Target) {
	var resolver discovery.Resolver = net.DefaultResolver
	if m.options.Discovery.Resolver != nil {
		resolver = m.options.Discovery.Resolver
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	addr, isAddress := literal(target.Host)
	addrs := []netip.Addr{addr}
	if !isAddress {
		addrs, _ = resolver.LookupNetIP(ctx, "ip", target.Host) // with no answer it stays a peer
	}
	id := m.identity()
	if !slices.ContainsFunc(addrs, func(a netip.Addr) bool { return id.serves(a, target.Port) }) {
		m.logger.Warn("A peer has this host's name, so their series cannot be told apart: set --host.name", "target", target.String())
		return
	}
	m.mu.Lock()
	m.aliases[target] = true
	m.mu.Unlock()
	m.poke()
}
