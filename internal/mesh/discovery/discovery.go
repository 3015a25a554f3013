// Package discovery keeps the list of peers up to date from its sources. A source that fails keeps its
// last good list, and hides no other.
package discovery

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/hostlabels"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/rdsinfo"
)

// readTimeout bounds one reading of a source.
const readTimeout = 10 * time.Second

// Peer is a listed host.
type Peer struct {
	Target spec.Target
	Labels hostlabels.Set
}

// Kind is a sort of source, named as its key under peers.
type Kind string

// The kinds.
const (
	Static Kind = "static"
	Files  Kind = "files"
	DNS    Kind = "dns"
	HTTP   Kind = "http"
	RDS    Kind = "rds_connections"
)

// Health is the state of one source.
type Health struct {
	Kind     Kind
	Name     string // the pattern, name or URL, without secrets; empty for Static and RDS
	Err      error  // of the latest reading
	Targets  int
	Failures uint64
}

// List is what all sources give together.
type List struct {
	Peers       []Peer // each once, in the order of the sources
	Connections []Connection
	Sources     []Health // without those that are still at their first reading
}

// Resolver is the part of [net.Resolver] that discovery uses.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
	LookupSRV(ctx context.Context, service, proto, name string) (string, []*net.SRV, error)
}

// Options say where the sources look. The zero value uses the host's resolver and kernel.
type Options struct {
	Resolver    Resolver
	Connections func() ([]rdsinfo.Connection, error)
}

// found is one source's list.
type found struct {
	peers       []Peer
	connections []Connection
}

func (f *found) equal(other *found) bool {
	return f == other || slices.Equal(f.connections, other.connections) &&
		slices.EqualFunc(f.peers, other.peers, func(a, b Peer) bool { return a.Target == b.Target && slices.Equal(a.Labels, b.Labels) })
}

// source is one entry of the configuration.
type source struct {
	kind  Kind
	name  string
	key   string // tells it from every other across reloads; may hold a secret
	every time.Duration
	// read returns nil to keep the last list. It may return both a list and an error. One call runs at a time.
	read func(context.Context, room) (*found, error)
}

func (o Options) sources(peers config.Peers) []source {
	if o.Resolver == nil {
		o.Resolver = net.DefaultResolver
	}
	if o.Connections == nil {
		o.Connections = rdsinfo.Host{}.Connections
	}
	var all []source
	names := map[string]int{}
	add := func(kind Kind, name, key string, every time.Duration, read func(context.Context, room) (*found, error)) {
		// Two URLs may differ only in what is hidden.
		if names[string(kind)+name]++; names[string(kind)+name] > 1 {
			name = fmt.Sprintf("%s (%d)", name, names[string(kind)+name])
		}
		all = append(all, source{kind, name, string(kind) + " " + name + " " + key, every, read})
	}
	for _, pattern := range peers.Files {
		add(Files, pattern, "", filesEvery, (&fileSet{pattern: pattern}).read)
	}
	for _, name := range peers.DNS {
		add(DNS, name.String(), "", remoteEvery, func(ctx context.Context, _ room) (*found, error) { return lookUp(ctx, o.Resolver, name) })
	}
	for _, url := range peers.HTTP {
		add(HTTP, url.String(), url.Reveal(), remoteEvery, func(ctx context.Context, r room) (*found, error) { return fetch(ctx, url, r) })
	}
	if peers.RDSConnections {
		add(RDS, "", "", connectionsEvery, func(context.Context, room) (*found, error) { return readConnections(o.Connections) })
	}
	return all
}

// merge lists each target once, on port unless that is 0. Where two entries give a label different values, the first holds.
func merge(static []spec.Target, lists []*found, port uint16) (peers []Peer, connections []Connection) {
	total := len(static)
	for _, list := range lists {
		total += len(list.peers)
	}
	peers = slices.Grow(peers, total)
	at := make(map[spec.Target]int, total)
	add := func(p Peer) {
		p.Target.Port = cmp.Or(port, p.Target.Port)
		p.Labels = slices.Clip(p.Labels) // other hosts share them, so an append must copy
		i, seen := at[p.Target]
		switch {
		case !seen:
			at[p.Target] = len(peers)
			peers = append(peers, p)
		case len(peers[i].Labels) == 0:
			peers[i].Labels = p.Labels
		case !slices.Equal(peers[i].Labels, p.Labels):
			peers[i].Labels = append(peers[i].Labels, p.Labels...)
		}
	}
	for _, target := range static {
		add(Peer{Target: target})
	}
	for _, list := range lists {
		for _, p := range list.peers {
			add(p)
		}
		connections = append(connections, list.connections...)
	}
	return peers, connections
}

// Once reads every source one time. A source that fails is in the List's Sources, with its error.
func Once(ctx context.Context, peers config.Peers, o Options) List {
	changed := make(chan struct{}, 1)
	w := NewWatcher(o, nil, func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	})
	defer w.Close()
	w.Apply(peers)
	for w.pending() {
		select {
		case <-changed:
		case <-ctx.Done():
			w.abandon(ctx.Err())
		}
	}
	return w.List()
}
