package cli_test

import (
	"context"
	"flag"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/alecthomas/kingpin/v2"
	"github.com/google/go-cmp/cmp"

	"github.com/fabric-exporter/fabric_exporter/internal/cli"
	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

var update = flag.Bool("update", false, "rewrite the golden files")

const gbit = 1e9 / 8

// fakeAgent passes every probe with made-up figures, which alter may change.
type fakeAgent struct {
	config   string
	terminal bool
	ports    []spec.Port
	portsErr error
	hosts    map[string][]spec.Port
	alter    func(context.Context, probe.Request, *spec.Result)

	mu            sync.Mutex
	listed        []spec.Target
	requests      []probe.Request
	running, most int
}

// ports makes one port for each rate in Gbit/s. One of rate 0 is down.
func ports(rates ...float64) (all []spec.Port) {
	for i, rate := range rates {
		port := spec.Port{PortID: spec.PortID{Device: fmt.Sprintf("mlx5_%d", i), Number: 1}, State: spec.StateActive, Rate: rate * gbit}
		if rate == 0 {
			port.State = spec.StateDown
		}
		all = append(all, port)
	}
	return all
}

func (a *fakeAgent) SetPeers(peers []spec.Target, _ string) { a.listed = peers }

func (a *fakeAgent) CheckFrom(_ probe.Origin, s spec.Spec) error {
	if s.Duration.Value > time.Minute {
		return &spec.OptionError{Option: "duration", Problem: "over limits.max_duration"}
	}
	return nil
}

func (a *fakeAgent) Ports(context.Context) ([]spec.Port, error) { return a.ports, a.portsErr }

func (a *fakeAgent) Contact(context.Context, spec.Target, spec.Spec) probe.Contact {
	return probe.Contact{}
}

func (a *fakeAgent) Describe(_ context.Context, t spec.Target) (spec.Host, error) {
	if ports, ok := a.hosts[t.Host]; ok {
		return spec.Host{Ports: ports}, nil
	}
	return spec.Host{}, spec.Fail(spec.AgentUnreachable, spec.SidePeer, "Start the exporter there.")
}

func (a *fakeAgent) Run(ctx context.Context, request probe.Request) spec.Result {
	a.mu.Lock()
	a.requests = append(a.requests, request)
	a.running++
	a.most = max(a.most, a.running)
	a.mu.Unlock()
	defer func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.running--
	}()
	r := a.measure(request)
	if a.alter != nil {
		a.alter(ctx, request, &r)
	}
	return r
}

func (a *fakeAgent) measure(request probe.Request) spec.Result {
	s := request.Spec
	r := spec.Result{Spec: s, Target: request.Target, Size: s.MessageSize(spec.KiB), Elapsed: time.Second / 8, CPU: &spec.CPUUse{Local: 1, Peer: 0.25}}
	local, remote := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")
	switch {
	case s.Transport == spec.RDSSocket:
		r.Route = spec.Route{Local: local, Remote: remote, RDSTransport: spec.RDSOverRDMA}
	case s.Transport.IsVerbs():
		device := s.Device.Or("mlx5_0")
		r.Route = spec.Route{
			Rail: "192.0.2.0/24", Device: device, Port: 1, PeerDevice: device, PeerPort: 1, MTU: spec.KiB, PKey: 0xffff, LinkRate: 400 * gbit,
			GID: &spec.GID{Index: 3, Type: spec.GIDRoCEv2, Addr: local}, PeerGID: &spec.GID{Index: 5, Type: spec.GIDRoCEv2, Addr: remote},
		}
		for side, ports := range map[spec.Side][]spec.Port{spec.SideLocal: a.ports, spec.SidePeer: a.hosts[request.Target.Host]} {
			for _, port := range ports {
				if port.Device == device && !port.Active() {
					fail(&r, spec.PortDown, side, "Check the cable.")
					return r
				} else if port.Device == device {
					r.Route.LinkRate = min(r.Route.LinkRate, port.Rate)
				}
			}
		}
	}
	if s.Test.Bandwidth() {
		rate := min(float64(r.Size)*1e7, r.Route.LinkRate*0.97)
		r.Throughput = &spec.Throughput{BytesPerSecond: rate, MessagesPerSecond: rate / float64(r.Size), Messages: 1000, Elapsed: time.Second}
	} else {
		r.RTT = roundTrips(2 * time.Microsecond)
	}
	return r
}

func roundTrips(least time.Duration) *spec.RoundTrips {
	samples := []time.Duration{20 * least}
	for i := range time.Duration(199) {
		samples = append(samples, least+least*i*i/40000)
	}
	return spec.NewRoundTrips(samples)
}

func fail(r *spec.Result, reason spec.Reason, side spec.Side, advice string) {
	*r = spec.Result{Spec: r.Spec, Target: r.Target, Elapsed: r.Elapsed, Failure: &spec.Failure{Reason: reason, Side: side, Advice: advice}}
}

type output struct {
	code           int
	stdout, stderr string
}

// run runs `fabric_exporter probe` with the words of line.
func (a *fakeAgent) run(ctx context.Context, t *testing.T, line string) output {
	t.Helper()
	app := kingpin.New("fabric_exporter", "")
	command := cli.Register(app.Command("probe", ""))
	_, notes, err := cli.Parse(app, strings.Fields("probe "+line))
	if err != nil {
		return output{code: cli.ExitUntested, stderr: err.Error()}
	}
	cfg, err := config.Parse("config.yml", []byte(a.config))
	if err != nil {
		t.Fatal(err)
	}
	var stdout, stderr strings.Builder
	stderr.WriteString(strings.Join(notes, "\n"))
	itself := func() (spec.Target, error) { return spec.Target{Host: "127.0.0.1", Port: 1}, nil }
	code := command.Run(ctx, cli.Env{Agent: a, Config: cfg, HostName: "self", Stdout: &stdout, Stderr: &stderr, Terminal: a.terminal, AnswerItself: itself})
	return output{code, stdout.String(), stderr.String()}
}

func golden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("%s differs; if that is meant, run this test with -update:\n%s", path, diff)
	}
}
