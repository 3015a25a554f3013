// Package mesh keeps the scheduled probes running: it follows the peer list and the local ports,
// chooses each port's neighbours, and hands the results to the monitor that judges them.
package mesh

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fabric-exporter/fabric_exporter/collector/pairs"
	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
	"github.com/fabric-exporter/fabric_exporter/internal/host"
	"github.com/fabric-exporter/fabric_exporter/internal/mesh/discovery"
	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Agent is what the mesh needs of a [*probe.Agent].
type Agent interface {
	Run(ctx context.Context, r probe.Request) spec.Result
	Ping(ctx context.Context, r probe.Request, interval time.Duration, report func(spec.Result))
	Ports(ctx context.Context) ([]spec.Port, error)
	Describe(ctx context.Context, target spec.Target) (spec.Host, error)
	PortsChanged() <-chan struct{}
	SetPeers(peers []spec.Target, self string)
	Gossip() fabric.Gossip
}

var _ Agent = (*probe.Agent)(nil)

// Options tell the mesh who this host is. Only Name is needed.
type Options struct {
	Name string // --host.name
	// Listen is where the exporter listens. An address that is zero or unspecified stands for all of
	// the host's. The default is all, at the default port.
	Listen []netip.AddrPort
	Logger *slog.Logger
	// Addresses gives the host's own addresses. The default asks the kernel.
	Addresses func() []netip.Addr
	Discovery discovery.Options
	// Inventory gives the ports' load and errors. Without it they are not known.
	Inventory *host.Inventory
}

// Mesh is safe for concurrent use.
type Mesh struct {
	agent     Agent
	options   Options
	logger    *slog.Logger
	monitor   *fabric.Monitor
	paths     *paths.Book
	collector *pairs.Collector
	watcher   *discovery.Watcher
	changed   chan struct{}
	runners   sync.WaitGroup
	progress  progress
	// traceInterval is the time between two traces from a port, or 0 for the default.
	traceInterval atomic.Int64

	// planning is held from reading the inputs of a plan until it is carried out. Take it before mu.
	planning sync.Mutex
	config   *config.Config
	running  context.Context // nil outside Run
	told     *Listing        // what the agent was last told

	mu       sync.Mutex
	listen   []netip.AddrPort // those of the options, and those added since
	listing  Listing
	aliases  map[spec.Target]bool // listed names that turned out to be this host
	ports    localPorts
	excluded []string // the patterns of exclude_devices
	notices  []Notice
	pairs    map[pairKey]*pair
	names    map[spec.Target]string // as the peers told them
	misses   misses
}

// New returns a Mesh that has no peers until [Mesh.Apply], and probes nothing until [Mesh.Run].
func New(agent Agent, o Options) *Mesh {
	m := &Mesh{
		agent: agent, options: o, logger: cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
		monitor: fabric.NewMonitor(), paths: paths.NewBook(rand.Text(), time.Now()), changed: make(chan struct{}, 1), config: &config.Config{},
		listen: slices.Clone(o.Listen), aliases: map[spec.Target]bool{}, pairs: map[pairKey]*pair{}, names: map[spec.Target]string{}, misses: misses{},
	}
	m.watcher = discovery.NewWatcher(o.Discovery, m.logger, m.poke)
	m.monitor.SetHost(fabric.Host{Name: o.Name})
	m.collector = pairs.Of(m.monitor, time.Now)
	m.collector.SetMesh(pairs.Mesh{Host: o.Name})
	return m
}

// Collector returns the mesh's metrics, for the caller to register.
func (m *Mesh) Collector() *pairs.Collector { return m.collector }

// Monitor returns what judges the results.
func (m *Mesh) Monitor() *fabric.Monitor { return m.monitor }

// Paths returns what remembers the flows' paths and losses.
func (m *Mesh) Paths() *paths.Book { return m.paths }

// Exclude says which devices are about to be closed on purpose, so that their ports do not count as vanished.
// Call it before the agent is told. [Mesh.Apply] then sets the patterns for good.
func (m *Mesh) Exclude(patterns []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.excluded = patterns
	m.tellPorts()
}

// Apply sets the configuration, at the start and at each reload. A pair that remains keeps its counters
// and, unless its module's options changed, its running pings. Apply waits for no source and no device.
func (m *Mesh) Apply(c *config.Config) {
	m.planning.Lock()
	defer m.planning.Unlock()
	m.config = c
	m.Exclude(c.Policy.ExcludeDevices)
	m.watcher.Apply(c.Peers)
	m.traceInterval.Store(int64(c.Policy.Paths.Interval))
	m.paths.SetTracing(c.Policy.Paths.Trace)
	m.replan()
}

// Run probes until ctx ends, and returns when every probe and source has stopped. Call it once.
func (m *Mesh) Run(ctx context.Context) {
	m.planning.Lock()
	m.running = ctx
	m.replan()
	m.planning.Unlock()
	m.runners.Go(func() { m.watchPorts(ctx) })
	m.runners.Go(func() { m.keepJudging(ctx) })
	m.runners.Go(func() { m.keepReading(ctx) })
	m.runners.Go(func() { m.keepSurveying(ctx) })
	m.runners.Go(func() { m.keepTracing(ctx) })
	m.runners.Go(func() { m.watchProgress(ctx) })
	m.keepPlanning(ctx)
	m.planning.Lock()
	m.running = nil
	m.planning.Unlock()
	m.Close()
	m.runners.Wait()
}

// keepPlanning also takes its lock while nothing changes, which shows that no reload is stuck with it.
func (m *Mesh) keepPlanning(ctx context.Context) {
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		changed := false
		select {
		case <-ctx.Done():
		case <-ticker.C:
		case <-m.changed:
			changed = true
		}
		m.planning.Lock()
		if changed {
			m.replan()
		}
		m.progress.plans.Add(1)
		m.planning.Unlock()
	}
}

// Close stops the sources of a Mesh that was given a configuration and will not be run. Run does it itself.
func (m *Mesh) Close() { m.watcher.Close() }

// Peers returns the whole current list, which must not be changed.
func (m *Mesh) Peers() Listing {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.listing
}

// poke asks for a new plan.
func (m *Mesh) poke() {
	select {
	case m.changed <- struct{}{}:
	default:
	}
}
