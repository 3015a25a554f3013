// Package allow decides whom a host calls, probes and answers.
package allow

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/netif"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Resolver looks up host names. A [*net.Resolver] is one.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

const (
	// ownFresh is how long the host's own addresses are taken as unchanged.
	ownFresh = 2 * time.Second
	// A listed name's addresses admit its calls for knownFresh. After a miss it is looked up again, but not within missFresh.
	knownFresh = time.Minute
	missFresh  = time.Second
)

// Rule is the one rule for whom this host probes and whom it answers.
type Rule struct {
	resolver   Resolver
	interfaces func() []netip.Prefix

	mu           sync.Mutex
	prefixes     []netip.Prefix
	localSubnets bool
	names        map[string][]string // listed names, by their first label
	addrs        map[netip.Addr]bool // listed addresses
	resolved     map[string]resolution
	own          []netip.Prefix
	ownAt        time.Time
}

type resolution struct {
	addrs []netip.Addr
	at    time.Time
}

// New returns a rule that allows only loopback, until it is configured.
func New(resolver Resolver) *Rule {
	return &Rule{resolver: resolver, interfaces: interfacePrefixes, resolved: map[string]resolution{}}
}

// Configure sets the subnets that are allowed.
func (a *Rule) Configure(prefixes []netip.Prefix, localSubnets bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.prefixes, a.localSubnets = slices.Clone(prefixes), localSubnets
}

// SetPeers sets the listed peers. None is resolved until it calls, or is called.
func (a *Rule) SetPeers(peers []spec.Target) {
	names, addrs := make(map[string][]string, len(peers)), map[netip.Addr]bool{}
	for _, peer := range peers {
		if addr, err := netip.ParseAddr(peer.Host); err == nil {
			addrs[plain(addr)] = true
		} else if label := firstLabel(peer.Host); !slices.Contains(names[label], peer.Host) {
			names[label] = append(names[label], peer.Host)
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.names, a.addrs = names, addrs
	for name := range a.resolved {
		if !a.listed(name) {
			delete(a.resolved, name)
		}
	}
}

// Destination is a target that may be dialled.
type Destination struct {
	Target spec.Target
	// Addrs holds only the target's allowed addresses, and is not empty.
	Addrs  []netip.Addr
	Listed bool
}

// Resolve looks a target up, and keeps the addresses that are allowed.
func (a *Rule) Resolve(ctx context.Context, target spec.Target) (Destination, error) {
	addrs, err := a.lookup(ctx, target.Host)
	if err != nil {
		return Destination{}, spec.Fail(spec.Resolve, spec.SideLocal, "%s has no address: %v.", target.Host, err).
			WithFix("Check the name, and DNS or /etc/hosts.")
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	d := Destination{Target: target, Listed: a.listed(target.Host)}
	for _, addr := range addrs {
		if a.allows(addr) || (d.Listed && routable(addr)) {
			d.Addrs = append(d.Addrs, addr)
		}
	}
	if len(d.Addrs) == 0 {
		return Destination{}, NotAllowed(addrs[0])
	}
	return d, nil
}

// NotAllowed is the refusal of an address.
func NotAllowed(addr netip.Addr) *spec.Failure {
	return spec.Fail(spec.Denied, spec.SideLocal, "%s is not allowed.", addr).
		WithFix("Add it to \"allow\" or \"peers\" in the configuration.")
}

// Address reports whether addr is allowed for its own sake, whatever its name.
func (a *Rule) Address(addr netip.Addr) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.allows(addr)
}

// Vouched reports whether addr is allowed, given that an admitted peer has named it as its own.
// Link-local addresses are not: a cloud's metadata service has one.
func (a *Rule) Vouched(addr netip.Addr) bool { return routable(addr) || a.Address(addr) }

// Own reports whether addr belongs to this host.
func (a *Rule) Own(addr netip.Addr) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	addr = plain(addr)
	return addr.IsLoopback() || slices.ContainsFunc(a.ownPrefixes(), func(p netip.Prefix) bool { return p.Addr() == addr })
}

// Caller reports whether a call from addr is answered. The names that it gives only say which
// listed peers to look up.
func (a *Rule) Caller(ctx context.Context, addr netip.Addr, names []string) bool {
	addr = plain(addr)
	a.mu.Lock()
	allowed := a.allows(addr)
	var candidates []string
	for _, name := range names {
		candidates = append(candidates, a.names[firstLabel(strings.ToLower(name))]...)
	}
	a.mu.Unlock()
	return allowed || (routable(addr) && slices.ContainsFunc(candidates, func(name string) bool { return a.resolvesTo(ctx, name, addr) }))
}

func (a *Rule) resolvesTo(ctx context.Context, name string, addr netip.Addr) bool {
	a.mu.Lock()
	known := a.resolved[name]
	a.mu.Unlock()
	if hit, age := slices.Contains(known.addrs, addr), time.Since(known.at); age < missFresh || (hit && age < knownFresh) {
		return hit
	}
	addrs, err := a.lookup(ctx, name)
	if err != nil {
		addrs = known.addrs // DNS being down turns no peer away
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.listed(name) {
		a.resolved[name] = resolution{addrs, time.Now()}
	}
	return slices.Contains(addrs, addr)
}

func (a *Rule) lookup(ctx context.Context, host string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr.Unmap()}, nil
	}
	found, err := a.resolver.LookupNetIP(ctx, "ip", host)
	if err == nil && len(found) == 0 {
		err = &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
	}
	addrs := make([]netip.Addr, len(found))
	for i, addr := range found {
		addrs[i] = addr.Unmap()
	}
	return addrs, err
}

func (a *Rule) listed(host string) bool {
	if addr, err := netip.ParseAddr(host); err == nil {
		return a.addrs[plain(addr)]
	}
	return slices.Contains(a.names[firstLabel(host)], host)
}

func (a *Rule) allows(addr netip.Addr) bool {
	addr = plain(addr)
	contains := func(p netip.Prefix) bool { return p.Contains(addr) }
	switch {
	case addr.IsUnspecified() || addr.IsMulticast():
		return false
	case addr.IsLoopback() || a.addrs[addr] || slices.ContainsFunc(a.prefixes, contains):
		return true
	}
	return a.localSubnets && routable(addr) && slices.ContainsFunc(a.ownPrefixes(), contains)
}

func (a *Rule) ownPrefixes() []netip.Prefix {
	if time.Since(a.ownAt) > ownFresh {
		a.own, a.ownAt = a.interfaces(), time.Now()
	}
	return a.own
}

func interfacePrefixes() []netip.Prefix {
	prefixes, _ := netif.Prefixes() // with none, only the configuration allows anything
	return prefixes
}

func plain(addr netip.Addr) netip.Addr { return addr.Unmap().WithZone("") }

func routable(addr netip.Addr) bool { return addr.IsGlobalUnicast() }

func firstLabel(name string) string {
	label, _, _ := strings.Cut(name, ".")
	return label
}
