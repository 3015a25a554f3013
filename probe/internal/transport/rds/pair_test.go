package rds

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/payload"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/rdspath"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/rdssock/rdsfake"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	mainline = false
	uek      = true
	// roundTrip is that of the fake network.
	roundTrip = 2 * time.Millisecond
)

var addrA, addrB = netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")

// pair is two hosts on a fake network.
type pair struct {
	*testing.T
	net       *rdsfake.Network
	a, b      *rdsfake.Host
	near, far Transport
	progress  func(spec.Progress)
	// beforeRun is called once both ends are ready.
	beforeRun func(session.Initiator, session.Responder)
}

// withPair runs a test in a bubble, and then wants that it left nothing behind and harmed nobody.
func withPair(t *testing.T, name string, kernel bool, test func(*pair)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			p := &pair{T: t, net: rdsfake.NewNetwork()}
			p.a, p.b = p.net.Host(kernel, "192.0.2.1/24", "fd00::1/64"), p.net.Host(kernel, "192.0.2.2/24", "fd00::2/64")
			p.near, p.far = Transport{rdspath.New(p.a)}, Transport{rdspath.New(p.b)}
			defer p.wantClean()
			test(p)
		})
	})
}

func (p *pair) wantClean() {
	p.net.Set(func(f *rdsfake.Faults) { f.Cut = false })
	time.Sleep(5 * time.Second)
	for _, host := range []*rdsfake.Host{p.a, p.b} {
		if s := host.Stats(); s.Open != 0 || s.Allocations != 0 || s.Harm != nil {
			p.Errorf("a host ended with %+v", s)
		}
	}
}

func onBoth(t *testing.T, name string, test func(*pair)) {
	withPair(t, name+" on mainline", mainline, test)
	withPair(t, name+" on UEK", uek, test)
}

func parse(options string) (spec.Spec, error) {
	values := spec.Values{"transport": "rds"}
	for option := range strings.FieldsSeq(options) {
		name, value, _ := strings.Cut(option, "=")
		values[name] = value
	}
	s, err := spec.Parse(values)
	if err != nil {
		return s, err
	}
	return s.Resolve(spec.Spec{})
}

// jobs returns the initiator's job, and the responder's as it comes over the wire.
func (p *pair) jobs(options string) (near, far session.Job) {
	p.Helper()
	s, err := parse(options)
	p.must(err)
	near = session.Job{Spec: s, Token: payload.NewToken(), Local: addrA, Remote: addrB, Progress: p.progress}
	near.Iterations, near.Duration = session.Bounds(s, spec.DefaultPolicy().Limits)
	far = near
	far.Local, far.Remote, far.Progress = addrB, addrA, nil
	far.Spec, err = spec.Parse(s.PeerValues())
	p.must(err)
	far.Spec, err = far.Spec.Resolve(spec.Spec{})
	p.must(err)
	return near, far
}

type result struct {
	session.Outcome
	route       spec.Route
	theirs      session.Tally
	err, served error
}

// run is a whole session.
func (p *pair) run(ctx context.Context, options string) (r result) {
	p.Helper()
	near, far := p.jobs(options)
	if r.route, r.err = p.near.Ready(ctx, near); r.err != nil {
		return r
	}
	plan, err := p.near.Plan(ctx, near, spec.Host{RDSAddresses: p.far.Host.Advertised()})
	if r.route, r.err = plan.Route, err; err != nil {
		return r
	}
	initiator, err := plan.Open(ctx)
	if r.err = err; err != nil {
		return r
	}
	defer initiator.Close()
	accepted, err := p.far.Accept(ctx, far, initiator.Offer())
	if r.served = err; err != nil {
		return r
	}
	responder, err := accepted.Open(ctx)
	if r.served = err; err != nil {
		return r
	}
	defer responder.Close()
	answer := responder.Answer()
	lease, end := context.WithCancel(p.Context())
	var serving sync.WaitGroup
	serving.Go(func() { r.theirs, r.served = responder.Serve(lease) })
	defer serving.Wait()
	defer end()
	if p.beforeRun != nil {
		p.beforeRun(initiator, responder)
	}
	if r.route, r.err = initiator.Connect(ctx, answer); r.err == nil {
		r.Outcome, r.err = initiator.Run(ctx)
	}
	end()
	serving.Wait()
	return r
}

func (p *pair) pass(options string) result {
	p.Helper()
	r := p.run(p.Context(), options)
	p.must(errors.Join(r.err, r.served))
	return r
}

func (p *pair) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *pair) wantFailure(err error, reason spec.Reason, words ...string) {
	p.Helper()
	failure, ok := errors.AsType[*spec.Failure](err)
	if !ok || failure.Reason != reason {
		p.Fatalf("got %v, want %s", err, reason)
	}
	for _, word := range words {
		if !strings.Contains(failure.Advice, word) {
			p.Errorf("the advice lacks %q: %s", word, failure.Advice)
		}
	}
}

func (p *pair) cutAfter(d time.Duration) {
	time.AfterFunc(d, func() { p.net.Set(func(f *rdsfake.Faults) { f.Cut = true }) })
}
