package fleet

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/allow"
	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Caller is how a command that runs once talks to daemons. It is safe for concurrent use.
type Caller struct {
	options Options
	config  *config.Config
	allow   *allow.Rule
	client  *client

	mu       sync.Mutex
	listed   []spec.Target
	resolved map[spec.Target]allow.Destination
}

// NewCaller takes the daemons' configuration, for its allow and http_client. The caller must close it.
func NewCaller(cfg *config.Config, o Options) (*Caller, error) {
	if o.Resolver == nil {
		o.Resolver = net.DefaultResolver
	}
	named := files{routerPaths: o.RouterFiles}
	named.readRouters()
	if named.routersErr != nil {
		return nil, named.routersErr
	}
	calls, err := newClient(cfg.HTTPClient, cfg.TLS)
	if err != nil {
		return nil, fmt.Errorf("http_client: %w", err)
	}
	c := &Caller{options: o, config: cfg, allow: allow.New(o.Resolver), client: calls, resolved: map[spec.Target]allow.Destination{}}
	c.allow.Configure(cfg.Policy.Allow, cfg.Policy.AllowLocalSubnets)
	return c, nil
}

// Close drops the connections.
func (c *Caller) Close() { c.client.http.CloseIdleConnections() }

// List allows calls to some more hosts.
func (c *Caller) List(targets []spec.Target) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listed = append(c.listed, targets...)
	c.allow.SetPeers(c.listed)
}

// Report returns what a host concludes.
func (c *Caller) Report(ctx context.Context, target spec.Target) (*fabric.Report, *Miss) {
	body, missed := c.fetch(ctx, target, call{path: "/api/v1/report", timeout: fetchTimeout})
	if missed != nil {
		return nil, missed
	}
	return decode(body, func(r *fabric.Report) bool { return r.Host != "" && !r.Time.IsZero() })
}

// Run has a host run some probes, of which none takes longer than longest. When ctx ends, the host stops them and frees its peers.
func (c *Caller) Run(ctx context.Context, target spec.Target, orders fabric.Orders, longest time.Duration) ([]fabric.Sample, *Miss) {
	request, err := json.Marshal(orders)
	if err != nil {
		panic(err) // it holds only strings
	}
	body, missed := c.fetch(ctx, target, call{path: "/api/v1/tests", body: request, timeout: longest + fetchTimeout})
	if missed != nil {
		return nil, missed
	}
	measured, missed := decode(body, func(m *fabric.Measured) bool { return m.Samples != nil && len(m.Samples) == len(orders.Tests) })
	if missed != nil {
		return nil, missed
	}
	return measured.Samples, nil
}

func (c *Caller) fetch(ctx context.Context, target spec.Target, asked call) ([]byte, *Miss) {
	c.mu.Lock()
	to, known := c.resolved[target]
	c.mu.Unlock()
	if !known {
		var missed *Miss
		if to, missed = resolve(ctx, c.allow, target); missed != nil {
			return nil, missed
		}
		c.mu.Lock()
		c.resolved[target] = to
		c.mu.Unlock()
	}
	var body bytes.Buffer
	asked.to, asked.keepAlive = to, true
	missed := c.client.fetch(ctx, asked, &body)
	return body.Bytes(), missed
}

// Round gathers some hosts' flows and blames, as the fleet command does in each of its rounds. It returns nil if ctx ends first.
func (c *Caller) Round(ctx context.Context, targets []spec.Target) (*View, error) {
	f, err := New(c.options)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	cfg := *c.config
	cfg.Peers = config.Peers{Static: targets}
	if err := f.Apply(&cfg); err != nil {
		return nil, err
	}
	defer f.client.Load().http.CloseIdleConnections()
	defer f.polls.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	f.round(ctx, time.Now())
	return f.view.Load(), nil
}
