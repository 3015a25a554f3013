//go:build cgo

package ofi

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/libfabric"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/transporttest"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/short"
)

// TestMain gives the tests that run libfabric here what a helper has.
func TestMain(m *testing.M) {
	if short.SkipsPackage() {
		return
	}
	for _, setting := range libfabric.Settings() {
		name, value, _ := strings.Cut(setting, "=")
		_ = os.Setenv(name, value)
	}
	if err := libfabric.Load(); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func rdmJob(provider string, test spec.Test, size spec.Size) session.Job {
	s := spec.Spec{Test: test, Transport: spec.OFI}
	s.Provider, s.Endpoint, s.Size, s.Verify = spec.Some(provider), spec.Some(spec.EndpointRDM), spec.Some(size), spec.Some(true)
	return transporttest.Job(s, 70)
}

func shmEnds(t *testing.T) (near, far session.Transport) {
	near, _ = helped(t, time.Second)
	far, _ = helped(t, time.Second)
	return near, far
}

// exchange runs both ends. alter may change the offer on its way.
func exchange(t *testing.T, wait time.Duration, job session.Job, alter func(*offer)) (spec.Route, session.Outcome, session.Tally, error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), wait)
	defer cancel()
	initiating, responding := direct(), direct()
	if job.Spec.Provider.Value == "shm" { // libfabric 2.6 crashes with both of its ends in one process
		initiating, responding = shmEnds(t)
	}
	plan, err := initiating.Plan(ctx, job, spec.Host{})
	if err != nil {
		return plan.Route, session.Outcome{}, session.Tally{}, err
	}
	near, err := plan.Open(ctx)
	transporttest.Must(t, err)
	defer near.Close()
	var o offer
	transporttest.Must(t, json.Unmarshal(near.Offer(), &o))
	if alter != nil {
		alter(&o)
	}
	accepted, err := responding.Accept(ctx, job, session.Encode(o))
	var far session.Responder
	if err == nil {
		far, err = accepted.Open(ctx)
	}
	if err != nil {
		return plan.Route, session.Outcome{}, session.Tally{}, err
	}
	defer far.Close()
	served := make(chan session.Tally)
	go func() {
		tally, _ := far.Serve(ctx)
		served <- tally
	}()
	route, err := near.Connect(ctx, far.Answer())
	var outcome session.Outcome
	if err == nil {
		outcome, err = near.Run(ctx)
	}
	cancel()
	return route, outcome, <-served, err
}

// tcp has IP addresses. shm has names of its own, as EFA and Slingshot do.
func TestRDMCarriesEveryMessage(t *testing.T) {
	for _, provider := range []string{"tcp", "shm"} {
		for _, test := range []spec.Test{spec.SendLat, spec.SendBW} {
			for _, size := range []spec.Size{8, 1001, 300 * spec.KiB} {
				job := rdmJob(provider, test, size)
				route, outcome, far, err := exchange(t, time.Minute, job, nil)
				done := far.Arrived.Messages
				if outcome.RTT != nil {
					done = outcome.RTT.Count
				}
				if err != nil || done != job.Iterations || !strings.HasPrefix(route.Provider, provider) || route.Endpoint != spec.EndpointRDM ||
					route.PeerDomain == "" || route.Remote.IsValid() != (provider == "tcp") {
					t.Errorf("%s of %s over %s: %d done, %v, over %+v", test, size, provider, done, err, route)
				}
			}
		}
	}
}

func TestAnRDMResponderAnswersOnlyTheAddressThatSentTheToken(t *testing.T) {
	third, err := libfabric.Open(libfabric.Query{Provider: "tcp", RDM: true, Source: transporttest.Loopback}, libfabric.Test{Size: 8, Depth: 1})
	transporttest.Must(t, err)
	defer third.Close()
	elsewhere, err := third.Bind(0)
	transporttest.Must(t, err)
	_, _, far, err := exchange(t, time.Second, rdmJob("tcp", spec.SendLat, 8), func(o *offer) { o.From = elsewhere })
	if err == nil || far.Traffic > 0 {
		t.Errorf("the responder sent %d bytes, and the test ended with %v", far.Traffic, err)
	}
	sockets, _ := os.ReadFile("/proc/net/tcp")
	if connection := fmt.Sprintf(" 0100007F:%04X 0100007F:", elsewhere.IP.Port()); strings.Contains(string(sockets), connection) {
		t.Errorf("the responder called %s", elsewhere.IP)
	}
}

func TestRDMRefusesWhatItCannotUse(t *testing.T) {
	for provider, from := range map[string]libfabric.Address{
		"tcp": {Name: []byte("fi_shm://1")}, "shm": {IP: netip.AddrPortFrom(transporttest.Loopback, 1)},
	} {
		for _, from := range []libfabric.Address{from, {}, {Name: make([]byte, libfabric.LongestName+1)}} {
			_, _, _, err := exchange(t, time.Minute, rdmJob(provider, spec.SendLat, 8), func(o *offer) { o.From = from })
			if failure, _ := err.(*spec.Failure); failure == nil || failure.Reason.FabricFault() { //nolint:errorlint // it is never wrapped
				t.Errorf("%s took %v: %v", provider, from, err)
			}
		}
	}
	job := rdmJob("tcp", spec.SendLat, 8)
	job.Spec.Domain = spec.Some("none")
	_, _, _, err := exchange(t, time.Minute, job, nil)
	transporttest.WantFailure(t, err, spec.NoDevice, spec.SideLocal, "no domain none", "It has lo")
	job.Spec.Domain, job.Spec.PeerDomain = spec.Some("lo"), spec.Some("none")
	_, _, _, err = exchange(t, time.Minute, job, nil)
	transporttest.WantFailure(t, err, spec.NoDevice, spec.SideLocal, "no domain none")

	job = rdmJob("shm", spec.SendLat, 8)
	job.Spec.Endpoint = spec.Opt[spec.Endpoint]{}
	_, _, _, err = exchange(t, time.Minute, job, nil)
	transporttest.WantFailure(t, err, spec.Unsupported, spec.SideLocal, "set endpoint to rdm")
}

func TestRDMKeepsToDataPorts(t *testing.T) {
	taken, err := libfabric.Open(libfabric.Query{Provider: "tcp", RDM: true, Source: transporttest.Loopback}, libfabric.Test{Size: 8, Depth: 1})
	transporttest.Must(t, err)
	defer taken.Close()
	address, err := taken.Bind(0)
	transporttest.Must(t, err)
	job := rdmJob("tcp", spec.SendLat, 8)
	job.DataPorts = spec.PortRange{First: address.IP.Port(), Last: address.IP.Port()}
	_, _, _, err = exchange(t, time.Minute, job, nil)
	transporttest.WantFailure(t, err, spec.Busy, spec.SideLocal, "data_ports")
}
