package contract_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/fabric-exporter/fabric_exporter/collector"
	"github.com/fabric-exporter/fabric_exporter/collector/agent"
	"github.com/fabric-exporter/fabric_exporter/collector/pairs"
	"github.com/fabric-exporter/fabric_exporter/collector/result"
	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/contract"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

// daemonFamilies returns scrapes that together show every metric of /metrics, but for those of everyKindOfLink. Those
// that need an adapter or RDS are the collectors' golden scrapes, which their own tests keep true.
func daemonFamilies(t *testing.T) []*dto.MetricFamily {
	t.Helper()
	families := parse(t, strings.NewReader(rig.Scrape(t, serve(t, t.TempDir()).URL("/metrics")).Text))
	golden, err := filepath.Glob(contract.Path(t, "collector/*/testdata/*.prom"))
	must(t, err)
	for _, path := range golden {
		text, err := os.ReadFile(path)
		must(t, err)
		families = append(families, parse(t, strings.NewReader(string(text)))...)
	}
	return slices.Concat(families, gather(t, everyKindOfPair()), everyKindOfVerdict(t), busyAgent(t, 1))
}

func probeFamilies(t *testing.T) []*dto.MetricFamily {
	t.Helper()
	return gather(t, result.New(fullResult("b"), nil))
}

func parse(t *testing.T, text io.Reader) (families []*dto.MetricFamily) {
	t.Helper()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	byName, err := parser.TextToMetricFamilies(text)
	must(t, err)
	for _, family := range byName {
		families = append(families, family)
	}
	return families
}

func gather(t *testing.T, c prometheus.Collector) []*dto.MetricFamily {
	t.Helper()
	registry := prometheus.NewRegistry()
	must(t, registry.Register(c))
	families, err := registry.Gather()
	must(t, err)
	return families
}

// fullResult has all that any probe can have.
func fullResult(peer string) spec.Result {
	times, addr, gid := spec.NewRoundTrips([]time.Duration{time.Microsecond}), netip.MustParseAddr("192.0.2.1"), &spec.GID{Index: 3}
	return spec.Result{
		Spec: spec.Spec{Test: spec.Ping, Transport: spec.UD}, Peer: peer, Size: 8,
		Route: spec.Route{
			Rail: "r0", Device: "mlx5_0", Port: 1, PeerDevice: "mlx5_0", PeerPort: 1, LinkLayer: spec.RoCE, GID: gid, PeerGID: gid, MTU: 4096,
			Clock: spec.ClockSoftware, Local: addr, Remote: addr, RDSTransport: spec.RDSOverRDMA, Provider: "verbs",
		},
		Start: time.Unix(1, 0), Elapsed: time.Second, Timeout: time.Second, Phases: []spec.PhaseTime{{Phase: spec.PhaseTest}},
		Failure: spec.Fail(spec.Threshold, spec.SidePath, "Too slow."), Unjudged: "The link's rate is not known.",
		RTT: times, Throughput: &spec.Throughput{}, Loss: &spec.Loss{Sent: 1},
		Pings: &spec.Pings{Small: spec.Loss{Sent: 1}, MTU: spec.Loss{Sent: 1}, Late: 1, Duplicate: 1, Damaged: 1, HostDelay: times},
	}
}

// onPort returns a probe that starts from the nth adapter, if its transport has any.
func onPort(s spec.Spec, n int) spec.Spec {
	if s.Transport.IsVerbs() {
		s.Device, s.Port = spec.Some(fmt.Sprint("mlx5_", n)), spec.Some(1)
	}
	return s
}

// everyKindOfPair runs each test over each of its transports.
func everyKindOfPair() *pairs.Collector {
	c, target, rack := pairs.New(), spec.Target{Host: "b"}, map[string]string{"rack": "r1"}
	mesh := pairs.Mesh{
		Host: "a", HostLabels: rack, PeerLabels: map[spec.Target]map[string]string{target: rack},
		Ports: spec.Some(0), NoPorts: spec.NoDevice, Sources: []pairs.Source{{Kind: "files", Name: "hosts"}},
	}
	for _, test := range spec.Tests() {
		for _, transport := range test.Transports() {
			module := pairs.Module{Name: fmt.Sprint(test, "_", transport), Spec: spec.Spec{Test: test, Transport: transport}, Scheduled: true}
			mesh.Modules = append(mesh.Modules, module)
			r := fullResult("b")
			if test != spec.Ping {
				r.Pings = nil
			} else if transport != spec.UD {
				r.Pings.HostDelay, r.Route.Clock = nil, ""
			}
			if !test.Bandwidth() && test != spec.Stress {
				r.Throughput, r.Unjudged = nil, ""
			}
			c.Add(module.Name, onPort(module.Spec, 0), target).Observe(r)
		}
	}
	c.SetMesh(mesh)
	return c
}

// busyAgent returns the metrics of an agent that has used each of its ports, and has refused calls for every reason.
func busyAgent(t *testing.T, ports int) []*dto.MetricFamily {
	t.Helper()
	stats := probe.Stats{Budget: map[spec.PortID]time.Duration{}, PortEvents: map[spec.PortID]probe.PortEvents{}, Refused: map[spec.Reason]uint64{}}
	stats.UnknownLoad = map[spec.PortID]uint64{{Device: "mlx5_0", Number: 1}: 1}
	for n := range ports {
		id := spec.PortID{Device: fmt.Sprint("mlx5_", n), Number: 1}
		stats.Budget[id], stats.PortEvents[id] = time.Second, probe.PortEvents{}
	}
	for _, reason := range spec.Reasons() {
		stats.Refused[reason] = 1
	}
	set := collector.NewSet(slog.New(slog.DiscardHandler), map[string]collector.Collector{"agent": agent.New(func() probe.Stats { return stats })})
	gatherer, err := set.Gatherer(context.Background(), set.Names())
	must(t, err)
	families, err := gatherer.Gather()
	must(t, err)
	return families
}
