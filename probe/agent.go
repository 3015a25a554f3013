// Package probe measures an RDMA fabric from one end. An [Agent] runs a [spec.Spec] against a peer's
// Agent, answers its peers' probes, and keeps pings going.
package probe

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/prometheus/common/config"

	"github.com/fabric-exporter/fabric_exporter/internal/allow"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/pairing"
	"github.com/fabric-exporter/fabric_exporter/internal/host"
	"github.com/fabric-exporter/fabric_exporter/internal/printable"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/admit"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/control"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/device"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/stall"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/transport/ofi"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Resolver looks up host names. A [*net.Resolver] is one.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// Options are an Agent's settings that never change.
type Options struct {
	// Name is what the host calls itself to its peers.
	Name string
	// Logger may be nil.
	Logger *slog.Logger
	// Resolver defaults to the system's.
	Resolver Resolver
	// PortBytes reads a port's byte counters, for limits.max_port_load. The default reads them in sysfs.
	PortBytes func(ctx context.Context, port spec.PortID) (sent, received uint64, ok bool)
	// Inventory is for this module's commands, which share one with their collectors. The default reads /sys.
	Inventory *host.Inventory
	// InMaintenance may be nil. While it is true, the host lifts its limits for tests [FromAcceptance] and [FromCommand], its own and its peers'.
	InMaintenance func() bool
}

// Client is how peers are called.
type Client struct {
	// Config's passwords and tokens go only to listed peers, or over verified TLS.
	Config config.HTTPClientConfig
	TLS    bool
}

// Validate refuses settings that an Agent does not take, such as a proxy.
func (c Client) Validate() error { return control.Validate(c.Config) }

// Agent is one host's end of all probes. It is safe for concurrent use.
type Agent struct {
	options  Options
	policy   atomic.Pointer[spec.Policy]
	env      *session.Env
	devices  *device.Manager
	book     *pairing.Book
	client   *control.Client
	routes   *control.Server
	sessions *session.Server
	ofi      ofi.Transport
	pingers  map[spec.Transport]pinger
	// gossip is nil in a build without verbs.
	gossip fabric.Gossip
	// rdsAddresses lists where the host takes RDS.
	rdsAddresses func() []netip.Prefix
	// pingsAnswered counts the replies to peers' UD pings.
	pingsAnswered atomic.Uint64
}

// New returns an Agent under [spec.DefaultPolicy]. It opens no device until one is needed.
func New(options Options) *Agent {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	if options.Resolver == nil {
		options.Resolver = net.DefaultResolver
	}
	if options.Inventory == nil {
		options.Inventory = host.New("", 0)
	}
	a := &Agent{options: options, book: pairing.NewBook(options.Name), pingers: map[spec.Transport]pinger{}}
	a.devices = device.NewManager(options.Logger, options.Inventory, a.book)
	a.env = &session.Env{
		Machine: machine{a}, Allow: allow.New(options.Resolver), Limiter: admit.NewLimiter(spec.Limits{}),
		Stalls: &stall.Watch{}, StartID: rand.Text(), Logger: options.Logger,
		Transports:    map[spec.Transport]session.Transport{},
		InMaintenance: options.InMaintenance, Retransmissions: options.Inventory.Retransmissions,
	}
	a.client = control.NewClient(a.env.Allow)
	a.routes = control.NewServer(a.env.Allow, failures.From)
	a.sessions = session.NewServer(a.env, a.routes)
	a.addTransports()
	a.SetPeers(nil, "")
	if err := a.Configure(spec.DefaultPolicy(), Client{}); err != nil {
		panic(err) // the empty client names no file that could fail to load
	}
	return a
}

// Configure replaces the Agent's rules. Probes that are running go on. On an error nothing changes.
func (a *Agent) Configure(policy spec.Policy, client Client) error {
	if err := a.client.Configure(client.Config, client.TLS); err != nil {
		return err
	}
	a.policy.Store(&policy)
	a.env.Allow.Configure(policy.Allow, policy.AllowLocalSubnets)
	a.env.Limiter.Configure(policy.Limits)
	a.devices.Configure(policy.Rails, policy.ExcludeDevices)
	a.reconfigured()
	return nil
}

// SetPeers sets the listed peers, which are always allowed and are sent credentials.
// self is this host's own name in that list, or "".
func (a *Agent) SetPeers(peers []spec.Target, self string) {
	a.env.Allow.SetPeers(peers)
	others := len(peers)
	if self != "" {
		others--
	}
	a.book.SetListed(others)
	a.client.SetNames(printable.Name(self + " " + a.options.Name))
	a.reconfigured()
}

func (a *Agent) reconfigured() {
	for _, p := range a.pingers {
		p.Reconfigured()
	}
}

// Handler answers peers under /peer/v1/.
func (a *Agent) Handler() http.Handler { return a.routes }

// Ports returns the host's RDMA ports in PCI order, without the excluded ones. Some may be [spec.LeftOut]. The error is
// a [*spec.Failure] that says why there is none. The caller must not change the ports.
func (a *Agent) Ports(ctx context.Context) ([]spec.Port, error) { return a.devices.Ports(ctx) }

// PortsChanged returns a channel that is closed at the next change of what [Agent.Ports] returns.
func (a *Agent) PortsChanged() <-chan struct{} { return a.devices.Changed() }

// Gossip is for this module's daemon: it carries the verdicts on its ports to its peers, and theirs to it.
// It is nil in a build without verbs.
func (a *Agent) Gossip() fabric.Gossip { return a.gossip }

// closeTimeout is how long Close waits for a driver that does not return.
const closeTimeout = time.Second

// Close ends the sessions that it answers, and closes the devices. The contexts of its own probes
// and pings must have ended.
func (a *Agent) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	a.sessions.Close(ctx)
	session.Await(ctx, a.env, 0, func() bool {
		for _, p := range a.pingers {
			p.Close()
		}
		a.ofi.Close()
		a.devices.Close()
		return true
	})
	a.client.Close()
}
