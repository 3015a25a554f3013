package mesh

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	"go.uber.org/goleak"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type call struct {
	probe.Request
	at time.Duration // since the start
}

// bed is a running Mesh and its fake agent.
type bed struct {
	*Mesh
	t     *testing.T
	start time.Time

	mu        sync.Mutex
	log       bytes.Buffer
	ports     []spec.Port
	portsErr  error
	changed   chan struct{}
	peers     []spec.Target
	self      string
	runs      []call
	pings     []call
	takes     time.Duration
	described int
	fail      func(probe.Request) *spec.Failure
}

func rails(n int) (ports []spec.Port) {
	for i := range n {
		ports = append(ports, spec.Port{PortID: spec.PortID{Device: fmt.Sprint("d", i), Number: 1}, Rail: fmt.Sprint("r", i), State: spec.StateActive, WasActive: true})
	}
	return ports
}

func parse(t testing.TB, text string) *config.Config {
	t.Helper()
	c, err := config.Parse("c.yml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// start must be called in a synctest bubble. The host is named a.
func start(t *testing.T, o Options, ports []spec.Port, text string) *bed {
	b := &bed{t: t, start: time.Now(), ports: ports, changed: make(chan struct{})}
	o.Name, o.Logger, o.Discovery.Resolver = "a", slog.New(slog.NewTextHandler(b, nil)), b
	o.Addresses = func() []netip.Addr { return []netip.Addr{netip.MustParseAddr("192.0.2.1")} }
	b.Mesh = New(fakeAgent{b}, o)
	b.Apply(parse(t, text))
	var wg sync.WaitGroup
	wg.Go(func() { b.Run(t.Context()) })
	t.Cleanup(wg.Wait)
	synctest.Wait()
	return b
}

func (b *bed) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.log.Write(p)
}

func (b *bed) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	return []netip.Addr{netip.MustParseAddr(map[string]string{"a-ib": "192.0.2.1", "a-twin": "192.0.2.9"}[host])}, nil
}

func (b *bed) LookupSRV(context.Context, string, string, string) (string, []*net.SRV, error) {
	return "", nil, &net.DNSError{IsNotFound: true}
}

func (b *bed) with(f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f()
}

func (b *bed) failWith(reason spec.Reason, side spec.Side) {
	b.with(func() { b.fail = func(probe.Request) *spec.Failure { return spec.Fail(reason, side, "advice") } })
}

func (b *bed) mend() { b.with(func() { b.fail = nil }) }

func (b *bed) changePorts(ports []spec.Port, err error) {
	b.with(func() {
		close(b.changed)
		b.ports, b.portsErr, b.changed = ports, err, make(chan struct{})
	})
	synctest.Wait()
}

func (b *bed) calls() (runs, pings []call) {
	b.with(func() { runs, pings = slices.Clone(b.runs), slices.Clone(b.pings) })
	return runs, pings
}

func (b *bed) logged(text string) (n int) {
	b.with(func() { n = strings.Count(b.log.String(), text) })
	return n
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// series returns the scraped lines that hold every part.
func (b *bed) series(parts ...string) (lines []string) {
	b.t.Helper()
	registry := prometheus.NewRegistry()
	registry.MustRegister(b.Collector())
	families, err := registry.Gather()
	if err != nil {
		b.t.Fatal(err)
	}
	var text strings.Builder
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(&text, family); err != nil {
			b.t.Fatal(err)
		}
	}
	for line := range strings.Lines(text.String()) {
		if line[0] != '#' && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
			lines = append(lines, line)
		}
	}
	return lines
}

func (b *bed) expect(n int, parts ...string) {
	b.t.Helper()
	if lines := b.series(parts...); len(lines) != n {
		b.t.Errorf("%d series with %q, want %d:\n%.2000s", len(lines), parts, n, strings.Join(lines, ""))
	}
}

// fakeAgent's peers tell their listed name, up to any dash.
type fakeAgent struct{ b *bed }

func (a fakeAgent) result(r probe.Request) (result spec.Result) {
	a.b.with(func() {
		if r.Origin != probe.FromSchedule || !slices.Contains(a.b.peers, r.Target) && !r.Spec.Source.Set {
			a.b.t.Errorf("a request with another origin, or to a peer that the agent was not told of: %+v", r)
		}
		if a.b.fail != nil {
			result.Failure = a.b.fail(r)
		}
	})
	if result.Failure == nil {
		result.Peer, _, _ = strings.Cut(r.Target.Host, "-")
		result.Route = spec.Route{PeerDevice: r.Spec.Device.Value, PeerPort: r.Spec.Port.Value}
		result.RTT = spec.NewRoundTrips([]time.Duration{2 * time.Microsecond})
	}
	return result
}

func (a fakeAgent) Run(ctx context.Context, r probe.Request) spec.Result {
	var takes time.Duration
	a.b.with(func() { a.b.runs, takes = append(a.b.runs, call{r, time.Since(a.b.start)}), a.b.takes })
	select {
	case <-ctx.Done():
		return spec.Result{Failure: spec.Fail(spec.NoAnswer, spec.SidePath, "cancelled")}
	case <-time.After(takes):
		return a.result(r)
	}
}

func (a fakeAgent) Ping(ctx context.Context, r probe.Request, _ time.Duration, report func(spec.Result)) {
	a.b.with(func() { a.b.pings = append(a.b.pings, call{r, time.Since(a.b.start)}) })
	for {
		select {
		case <-ctx.Done():
			report(spec.Result{Failure: spec.Fail(spec.NoAnswer, spec.SidePath, "cancelled")})
			return
		case <-time.After(time.Second):
			result := a.result(r)
			if result.Failure == nil {
				result.Pings = &spec.Pings{Small: spec.Loss{Sent: 5}, MTU: spec.Loss{Sent: 5}, HostDelay: result.RTT}
				result.Route.Clock = spec.ClockSoftware
			}
			report(result)
		}
	}
}

func (a fakeAgent) Ports(context.Context) (ports []spec.Port, err error) {
	a.b.with(func() { ports, err = a.b.ports, a.b.portsErr })
	return ports, err
}

func (a fakeAgent) PortsChanged() (changed <-chan struct{}) {
	a.b.with(func() { changed = a.b.changed })
	return changed
}

func (a fakeAgent) Describe(context.Context, spec.Target) (spec.Host, error) {
	a.b.with(func() { a.b.described++ })
	return spec.Host{}, nil
}

func (fakeAgent) Gossip() fabric.Gossip { return nil }

func (a fakeAgent) SetPeers(peers []spec.Target, self string) {
	a.b.with(func() { a.b.peers, a.b.self = peers, self })
}
