// Package fleet gathers the reports of many daemons, and has them judged together. It stores nothing.
package fleet

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/allow"
	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/links"
	"github.com/fabric-exporter/fabric_exporter/internal/mesh/discovery"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	// DefaultPort is where the fleet command listens.
	DefaultPort = 19878
	// DefaultInterval is the time from the start of one round to the next.
	DefaultInterval = 5 * time.Second
)

// Resolver looks up the hosts' addresses and the routers' names. A [*net.Resolver] is one.
type Resolver interface {
	discovery.Resolver
	LookupAddr(ctx context.Context, addr string) ([]string, error)
}

// Options are a Fleet's settings that never change. All may be left out.
type Options struct {
	Logger   *slog.Logger
	Resolver Resolver
	Interval time.Duration
	// Rails narrows it to the ports on those.
	Rails []string
	// RouterFiles name routers, and SubnetFiles are those of `inventory --subnet`. Both are read again when they change.
	RouterFiles, SubnetFiles []string
	// ReverseDNS has routers named by DNS where no file names them.
	ReverseDNS bool
}

// Fleet is safe for concurrent use.
type Fleet struct {
	Options
	watcher *discovery.Watcher
	allow   *allow.Rule
	client  atomic.Pointer[client]
	view    atomic.Pointer[View]
	// quick and slow bound the calls to hosts that answered promptly last time, and to the others. decoding bounds the work on their answers.
	quick, slow, decoding chan struct{}
	polls                 sync.WaitGroup

	// Only the goroutine of Run uses these.
	files   files
	names   names
	history history

	mu      sync.Mutex
	links   *links.Map
	members []*member // in the list's order
	byName  map[string]*member
}

// New returns a Fleet that has no hosts until [Fleet.Apply]. It fails for a file of router names that cannot be used.
func New(o Options) (*Fleet, error) {
	const quickAtOnce, slowAtOnce = 128, 64
	o.Logger, o.Interval = cmp.Or(o.Logger, slog.New(slog.DiscardHandler)), cmp.Or(o.Interval, DefaultInterval)
	if o.Resolver == nil {
		o.Resolver = net.DefaultResolver
	}
	f := &Fleet{
		Options: o, allow: allow.New(o.Resolver), links: links.NewMap(), byName: map[string]*member{},
		quick: make(chan struct{}, quickAtOnce), slow: make(chan struct{}, slowAtOnce), decoding: make(chan struct{}, runtime.GOMAXPROCS(0)),
		files: files{routerPaths: o.RouterFiles, subnetPaths: o.SubnetFiles},
	}
	if o.ReverseDNS {
		f.names.resolver = o.Resolver
	}
	f.files.refresh(time.Now())
	if f.files.routersErr != nil {
		return nil, f.files.routersErr
	}
	f.links.SetSite(f.files.site)
	f.watcher = discovery.NewWatcher(discovery.Options{Resolver: o.Resolver}, o.Logger, func() {})
	return f, nil
}

// Apply takes the daemons' configuration, for its peers, allow and http_client. On an error nothing changes.
func (f *Fleet) Apply(c *config.Config) error {
	calls, err := newClient(c.HTTPClient, c.TLS)
	if err != nil {
		return fmt.Errorf("http_client: %w", err)
	}
	f.allow.Configure(c.Policy.Allow, c.Policy.AllowLocalSubnets)
	if old := f.client.Swap(calls); old != nil {
		old.http.CloseIdleConnections()
	}
	peers := c.Peers
	peers.RDSConnections = false // they are one host's own
	f.watcher.Apply(peers)
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, m := range f.members {
		m.resolvedAt = time.Time{}
	}
	return nil
}

// Close stops a Fleet that will not be run. Run does it itself.
func (f *Fleet) Close() { f.watcher.Close() }

// Run gathers and judges until ctx ends. Call it once, after [Fleet.Apply].
func (f *Fleet) Run(ctx context.Context) {
	defer f.Close()
	defer func() { f.client.Load().http.CloseIdleConnections() }()
	defer f.polls.Wait()
	for ctx.Err() == nil {
		start, wait := time.Now(), f.Interval
		if f.round(ctx, start) == 0 {
			wait = min(wait, time.Second) // the sources of the list may still be at their first reading
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Until(start.Add(wait))):
		}
	}
}

// View returns the latest round's conclusions, or nil before the first and once they are too old to stand.
func (f *Fleet) View() *View {
	if v := f.view.Load(); v != nil && time.Since(v.Time) < f.shelf()+longestGathering {
		return v
	}
	return nil
}

// shelf is how long a host's report stands.
func (f *Fleet) shelf() time.Duration { return 2*f.Interval + 20*time.Second }

// round returns the number of listed hosts.
func (f *Fleet) round(ctx context.Context, start time.Time) int {
	list := f.watcher.List()
	f.enlist(list.Peers)
	f.gather(ctx)
	filesChanged := f.files.refresh(time.Now())

	f.mu.Lock()
	if filesChanged {
		f.links.SetSite(f.files.site)
	}
	now := time.Now()
	f.expire(now)
	findings := f.links.Blame(now)
	v := &View{Time: start, Sight: findings.Sight, Explained: findings.Explained, Problems: problems(list, &f.files)}
	f.addHosts(v, findings.Reports)
	f.mu.Unlock()

	f.names.learn(ctx, findings, now)
	f.addSuspects(v, findings)
	f.history.add(v, f.Logger)
	v.Took = time.Since(start)
	if ctx.Err() == nil {
		f.logProblems(f.view.Swap(v), v)
	}
	return len(list.Peers)
}

// enlist brings the members in line with the list.
func (f *Fleet) enlist(peers []discovery.Peer) {
	f.mu.Lock()
	defer f.mu.Unlock()
	before := make(map[spec.Target]*member, len(f.members))
	for _, m := range f.members {
		before[m.Target] = m
	}
	members, targets, added := make([]*member, len(peers)), make([]spec.Target, len(peers)), false
	for i, p := range peers {
		m := before[p.Target]
		if m == nil {
			m, added = &member{Peer: p, miss: &Miss{Waiting, "It has not been asked yet."}}, true
		}
		m.Labels, members[i], targets[i] = p.Labels, m, p.Target
		delete(before, p.Target)
	}
	for _, m := range before {
		m.removed = true
		f.release(m)
		f.links.Forget(m.key())
	}
	f.members = members
	if added || len(before) > 0 {
		f.allow.SetPeers(targets)
	}
}
