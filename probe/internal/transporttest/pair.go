// Package transporttest drives both ends of a transport that listens on a data port, over loopback,
// and holds the tests that every such transport must pass.
package transporttest

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/dataport"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Patience is how long a test waits for what must happen, on however loaded a machine.
const Patience = time.Minute

// Loopback is where both ends are.
var Loopback = netip.MustParseAddr("127.0.0.1")

// Job returns a job of that many messages.
func Job(s spec.Spec, iterations uint64) session.Job {
	return session.Job{Spec: s, Token: rand.Uint64() | 1, Iterations: iterations, Duration: Patience, Local: Loopback, Remote: Loopback}
}

// Pair is a session whose responder is serving.
type Pair struct {
	Plan      session.Plan
	Initiator session.Initiator
	// Listens is where the responder does.
	Listens netip.AddrPort
	// Route is set by Run.
	Route spec.Route
	// StopServing ends the responder alone, as its lease does.
	StopServing func()
	// Finish closes both ends, and returns what the responder did. The test's end calls it too.
	Finish func() (session.Tally, error)
}

// Open builds the two ends, each from its own job.
func Open(t *testing.T, transport session.Transport, near, far session.Job) *Pair {
	t.Helper()
	ctx := t.Context()
	_, err := transport.Ready(ctx, near)
	Must(t, err)
	p := &Pair{}
	p.Plan, err = transport.Plan(ctx, near, spec.Host{})
	Must(t, err)
	p.Initiator, err = p.Plan.Open(ctx)
	Must(t, err)
	acceptance, err := transport.Accept(ctx, far, p.Initiator.Offer())
	Must(t, err)
	responder, err := acceptance.Open(ctx)
	Must(t, err)
	p.Listens, err = dataport.Destination(p.Plan.Route.Remote, responder.Answer())
	Must(t, err)

	ctx, stop := context.WithCancel(ctx)
	var serving sync.WaitGroup
	var tally session.Tally
	var served error
	serving.Go(func() { tally, served = responder.Serve(ctx) })
	p.StopServing = sync.OnceFunc(func() {
		stop()
		serving.Wait()
		if err := responder.Close(); err != nil {
			t.Errorf("close the responder: %v", err)
		}
	})
	p.Finish = sync.OnceValues(func() (session.Tally, error) {
		p.StopServing()
		if err := p.Initiator.Close(); err != nil {
			t.Errorf("close the initiator: %v", err)
		}
		return tally, served
	})
	t.Cleanup(func() { _, _ = p.Finish() })
	return p
}

// Run connects the initiator to a port, which is the responder's or a relay's, and runs the test.
func (p *Pair) Run(ctx context.Context, port uint16) (outcome session.Outcome, err error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	if p.Route, err = p.Initiator.Connect(ctx, session.Encode(dataport.Answer{Port: port})); err != nil {
		return outcome, err
	}
	return p.Initiator.Run(ctx)
}

// Pass runs the test, and wants both ends to succeed.
func (p *Pair) Pass(t *testing.T) (session.Outcome, session.Tally) {
	t.Helper()
	outcome, err := p.Run(t.Context(), p.Listens.Port())
	Must(t, err)
	tally, err := p.Finish()
	Must(t, err)
	return outcome, tally
}

// Offer is the offer of an initiator that will dial addr.
func Offer(addr netip.Addr) json.RawMessage { return session.Encode(dataport.Offer{Address: addr}) }

// Must ends the test on an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantFailure wants err to be a failure whose advice holds all the words.
func WantFailure(t *testing.T, err error, reason spec.Reason, side spec.Side, words ...string) {
	t.Helper()
	failure, ok := errors.AsType[*spec.Failure](err)
	if !ok || failure.Reason != reason || failure.Side != side {
		t.Fatalf("got %v, want %s (%s)", err, reason, side)
	}
	for _, word := range words {
		if !strings.Contains(failure.Advice, word) {
			t.Errorf("the advice lacks %q: %s", word, failure.Advice)
		}
	}
}
