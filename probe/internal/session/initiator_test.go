package session

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/prometheus/common/config"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/control"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/short"
)

// oneEnd is a transport with one end, whose test ends in err.
type oneEnd struct {
	Transport
	err    error
	closed chan struct{}
}

func (oneEnd) Ready(context.Context, Job) (spec.Route, error) { return spec.Route{}, nil }
func (oneEnd) Offer() json.RawMessage                         { return json.RawMessage("{}") }
func (f oneEnd) Close() error                                 { close(f.closed); return nil }

func (f oneEnd) Plan(context.Context, Job, spec.Host) (Plan, error) {
	return Plan{Open: func(context.Context) (Initiator, error) { return f, nil }}, nil
}

func (oneEnd) Connect(context.Context, json.RawMessage) (spec.Route, error) {
	return spec.Route{}, nil
}

func (f oneEnd) Run(context.Context) (Outcome, error) { return Outcome{}, f.err }

func TestAnEndClosesWhileASilentPeerIsWaitedFor(t *testing.T) {
	short.Skip(t, short.Slow)
	for name, err := range map[string]error{"passed": nil, "failed": spec.Fail(spec.NoAnswer, spec.SidePath, "Nothing came back.")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			closesBeforeThePeerIsGivenUp(t, oneEnd{err: err, closed: make(chan struct{})})
		})
	}
}

func closesBeforeThePeerIsGivenUp(t *testing.T, end oneEnd) {
	t.Helper()
	inTime := make(chan bool, 1)
	result := probeThrough(t, end, func(ctx context.Context) {
		select {
		case <-end.closed:
			inTime <- true
		case <-ctx.Done():
			inTime <- false
		}
	})
	if len(inTime) == 0 || !<-inTime || result.Failure.Reason != spec.NoAnswer {
		t.Errorf("the end stayed open until the peer was given up: %v", result.Failure)
	}
}

// slowEnd is a transport with one end, whose test passes when it has left of its time to spare, and
// which closes only once it is freed.
type slowEnd struct {
	oneEnd
	left  time.Duration
	freed <-chan struct{}
}

func (f slowEnd) Close() error { <-f.freed; return nil }

func (f slowEnd) Plan(context.Context, Job, spec.Host) (Plan, error) {
	return Plan{Open: func(context.Context) (Initiator, error) { return f, nil }}, nil
}

func (f slowEnd) Run(ctx context.Context) (Outcome, error) {
	deadline, _ := ctx.Deadline()
	sleep(ctx, time.Until(deadline)-f.left)
	return Outcome{Tally: Tally{Arrived: Flow{Messages: 1, Bytes: 8, Elapsed: time.Second}}}, nil
}

func TestAnEndIsCalledStuckOnlyIfItHadTimeToClose(t *testing.T) {
	short.Skip(t, short.Slow)
	last := teardown(probeTimeout)
	for name, c := range map[string]struct {
		left, peerTakes time.Duration
		stuck           bool
	}{
		"an early test and a prompt peer": {left: probeTimeout, stuck: true},
		"a late test and a slow peer":     {left: last / 2, peerTakes: last + time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result := probeThrough(t, slowEnd{left: c.left, freed: t.Context().Done()}, func(ctx context.Context) { sleep(ctx, c.peerTakes) })
			if stuck := result.Failure != nil && result.Failure.Reason == spec.Resources; stuck != c.stuck || (result.Peer == "") != c.stuck {
				t.Errorf("peer %q, failure %v; want stuck: %t", result.Peer, result.Failure, c.stuck)
			}
		})
	}
}

const probeTimeout = 5 * time.Second

// probeThrough runs a probe against a peer that calls closing before it confirms the end of the session.
func probeThrough(t *testing.T, transport Transport, closing func(context.Context)) spec.Result {
	t.Helper()
	b := newBed(t)
	b.env.Transports[spec.TCP] = transport
	peer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // only then does the server notice a caller that leaves
		if r.Method == http.MethodDelete {
			closing(r.Context())
		}
		w.Header().Set("Fabric-Exporter-Protocol", "1")
		_, _ = io.WriteString(w, `{"name":"b"}`)
	}))
	defer peer.Close()
	target, err := spec.ParseTarget(peer.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	s := spec.Spec{Test: spec.SendLat, Transport: spec.TCP}
	s.Timeout = spec.Some(probeTimeout)
	client := control.NewClient(b.env.Allow)
	if err := client.Configure(config.DefaultHTTPClientConfig, false); err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	return b.env.Run(t.Context(), client, Request{Target: target, Spec: s, Logger: b.env.Logger})
}
