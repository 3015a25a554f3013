//go:build cgo

package ofi

import (
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/libfabric"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/transporttest"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	e2e "github.com/fabric-exporter/fabric_exporter/test/e2e/ofi"
)

func suite(tagged bool) transporttest.Suite {
	s := spec.Spec{Test: spec.SendBW, Transport: spec.OFI}
	s.Provider, s.Tagged = spec.Some("tcp"), spec.Some(tagged)
	return transporttest.Suite{Transport: direct(), Base: s}
}

func TestPlain(t *testing.T) { suite(false).Run(t) }

func TestTagged(t *testing.T) { suite(true).Run(t) }

func TestGivesUpOnSilence(t *testing.T) { suite(false).GivesUp(t) }

// TestLibfabric2 runs the other tests again, in a process that loads the other library.
func TestLibfabric2(t *testing.T) {
	dir := e2e.Libfabric2(t)
	if os.Getenv("LD_LIBRARY_PATH") == dir {
		transporttest.Must(t, libfabric.Load())
		maps, err := os.ReadFile("/proc/self/maps")
		if !strings.Contains(string(maps), "/libfabric2/lib/libfabric.so") {
			t.Fatalf("the library in %s was not loaded (%v)", dir, err)
		}
		return
	}
	rerun(t, "LD_LIBRARY_PATH="+dir, "-test.skip=GivesUp|Helper")
}

// rerun runs the tests that the flag selects in a new process, with one more environment variable.
func rerun(t *testing.T, variable, flag string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0], flag, "-test.timeout=5m")
	cmd.Env = append(cmd.Environ(), variable)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

// The sizes are those of control messages and acknowledgements, and either side of what is injected.
func TestEveryWindowArrives(t *testing.T) {
	for _, verify := range []bool{false, true} {
		for _, size := range []spec.Size{4, 16, 17, 128, 129} {
			for _, depth := range []int{1, 3, 200} {
				job := transporttest.Job(suite(false).Base, uint64(2*depth+1))
				job.Spec.Size, job.Spec.Depth, job.Spec.Verify = spec.Some(size), spec.Some(depth), spec.Some(verify)
				p := transporttest.Open(t, direct(), job, job)
				if _, far := p.Pass(t); far.Arrived.Messages != job.Iterations || p.Route.Provider != "tcp" {
					t.Errorf("size %s, depth %d: %d of %d arrived over %q", size, depth, far.Arrived.Messages, job.Iterations, p.Route.Provider)
				}
			}
		}
	}
}

func TestWindowWaitsForItsAcknowledgement(t *testing.T) {
	const size, depth = 1000, 4
	job := transporttest.Job(suite(false).Base, 9) // which warms up with one message
	job.Spec.Size, job.Spec.Depth = spec.Some[spec.Size](size), spec.Some(depth)
	p := transporttest.Open(t, direct(), job, job)
	out, err := p.Run(t.Context(), transporttest.Relay(t, p.Listens, func(piece []byte, offset int) bool {
		if offset+len(piece) < 3*size {
			return true
		}
		p.StopServing()
		return false
	}, nil))
	if err == nil || out.Traffic > (1+depth)*size {
		t.Errorf("with no acknowledgement it sent %d bytes, and gave %v", out.Traffic, err)
	}
}

func TestNoProviderStandsIn(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*spec.Spec)
		words  []string
	}{
		"unknown":      {func(s *spec.Spec) { s.Provider = spec.Some("nosuch") }, []string{"nosuch", "tcp"}},
		"datagrams":    {func(s *spec.Spec) { s.Provider = spec.Some("udp") }, []string{"udp", "tcp"}},
		"tagged verbs": {func(s *spec.Spec) { s.Provider, s.Tagged = spec.Opt[string]{}, spec.Some(true) }, []string{"verbs", "tagged", "tcp"}},
	} {
		t.Run(name, func(t *testing.T) {
			job := transporttest.Job(suite(false).Base, 1)
			c.change(&job.Spec)
			route, err := direct().Ready(t.Context(), job)
			transporttest.WantFailure(t, err, spec.Unsupported, spec.SideLocal, c.words...)
			if route.Provider != c.words[0] {
				t.Errorf("the route names %q", route.Provider)
			}
			_, err = direct().Accept(t.Context(), job, transporttest.Offer(transporttest.Loopback))
			transporttest.WantFailure(t, err, spec.Unsupported, spec.SideLocal, c.words...)
		})
	}
}

func TestDeepWindowIsHonouredOrRefused(t *testing.T) {
	job := transporttest.Job(suite(false).Base, 40000)
	job.Spec.Size, job.Spec.Depth = spec.Some[spec.Size](8), spec.Some(32768)
	if _, err := direct().Ready(t.Context(), job); err != nil {
		transporttest.WantFailure(t, err, spec.Unsupported, spec.SideLocal, "depth of 32768")
	} else if _, far := transporttest.Open(t, direct(), job, job).Pass(t); far.Arrived.Messages != job.Iterations {
		t.Errorf("%d arrived", far.Arrived.Messages)
	}
}

func TestDestinations(t *testing.T) {
	port := func(state spec.PortState, prefixes ...string) (p spec.Port) {
		p.State = state
		for _, prefix := range prefixes {
			p.Addresses = append(p.Addresses, netip.MustParsePrefix(prefix))
		}
		return p
	}
	down := port(spec.StateDown, "10.1.0.9/24")
	peer := []spec.Port{down, port(spec.StateActive, "fe80::2/64", "10.9.0.2/24"), port(spec.StateActive, "10.1.0.2/24", "10.2.0.2/24")}
	own := []netip.Prefix{netip.MustParsePrefix("10.1.0.1/24"), netip.MustParsePrefix("10.2.0.1/24")}
	for _, c := range []struct {
		name, provider, given, target string
		ports                         []spec.Port
		want                          string
	}{
		{"own subnets first", "verbs", "", "192.0.2.2", peer, "10.1.0.2 10.2.0.2 10.9.0.2"},
		{"the target among them", "verbs", "", "10.2.0.2", peer, "10.2.0.2 10.1.0.2 10.9.0.2"},
		{"no active port", "verbs", "", "192.0.2.2", []spec.Port{down}, "192.0.2.2"},
		{"peer_address", "verbs", "10.7.0.7", "192.0.2.2", peer, "10.7.0.7"},
		{"another provider", "tcp", "", "192.0.2.2", peer, "192.0.2.2"},
	} {
		job := transporttest.Job(suite(false).Base, 1)
		job.Spec.Provider, job.Remote = spec.Some(c.provider), netip.MustParseAddr(c.target)
		if c.given != "" {
			job.Spec.PeerAddress = spec.Some(netip.MustParseAddr(c.given))
		}
		got := endOf(job, false).destinations(spec.Host{Ports: c.ports}, own)
		if !slices.EqualFunc(got, strings.Fields(c.want), func(a netip.Addr, b string) bool { return a.String() == b }) {
			t.Errorf("%s: got %v, want %s", c.name, got, c.want)
		}
	}
}

func TestFailedCompletionsOverVerbs(t *testing.T) {
	transporttest.Must(t, libfabric.Load())
	e := endOf(transporttest.Job(spec.Spec{Test: spec.SendBW, Transport: spec.OFI}, 1), false)
	explain := func(status int, detail string) error {
		return e.explain(&libfabric.Error{Op: libfabric.OpCompletion, Code: unix.EIO, Status: status, Detail: detail}, netip.AddrPort{})
	}
	transporttest.WantFailure(t, explain(retryExceeded, "transport retry counter exceeded"), spec.NoAnswer, spec.SidePath, "4791")
	transporttest.WantFailure(t, explain(11, "remote operation error"), spec.CompletionError, spec.SidePath, "remote operation error")
}
