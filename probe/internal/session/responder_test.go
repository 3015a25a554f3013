package session

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/allow"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/admit"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/control"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/stall"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// bed is a host whose driver hangs, until the test ends, in Ready and for an offer of "hang".
type bed struct {
	Machine
	Transport
	env     *Env
	routes  *control.Server
	ended   <-chan struct{}
	hanging atomic.Int64
	timeout time.Duration // that its callers ask for
}

func newBed(t *testing.T) *bed {
	b := &bed{ended: t.Context().Done(), timeout: 1}
	b.env = &Env{Machine: b, Transports: map[spec.Transport]Transport{spec.TCP: b}, Allow: allow.New(nil),
		Limiter: admit.NewLimiter(spec.DefaultPolicy().Limits), Stalls: &stall.Watch{}, Logger: slog.New(slog.DiscardHandler)}
	b.env.CPU.Threads = func([]int) map[int]stall.ThreadWait { return nil }
	b.routes = control.NewServer(b.env.Allow, failures.From)
	server := NewServer(b.env, b.routes)
	t.Cleanup(func() { server.Close(context.Background()) })
	return b
}

func (b *bed) hang() error {
	b.hanging.Add(1)
	<-b.ended
	return failures.Stuck()
}

func (*bed) DataPorts() spec.PortRange                            { return spec.PortRange{} }
func (*bed) PortFor(context.Context, Needs) (admit.Port, float64) { return admit.Port{}, 0 }
func (*bed) CheckPort(context.Context, spec.PortID) *spec.Failure { return nil }
func (b *bed) Describe(context.Context) spec.Host                 { _ = b.hang(); return spec.Host{} }
func (b *bed) Ready(context.Context, Job) (spec.Route, error)     { return spec.Route{}, b.hang() }

func (b *bed) Accept(_ context.Context, _ Job, offer json.RawMessage) (Acceptance, error) {
	if string(offer) == `"hang"` {
		return Acceptance{}, b.hang()
	}
	return Acceptance{Open: func(context.Context) (Responder, error) { return idler{}, nil }}, nil
}

type idler struct{}

func (idler) Answer() json.RawMessage              { return json.RawMessage("{}") }
func (idler) Serve(context.Context) (Tally, error) { return Tally{Sent: 7}, nil }
func (idler) Close() error                         { return nil }

func (b *bed) call(caller int, method, path, offer string) string {
	body := fmt.Sprintf(`{"options":{"transport":"tcp"},"token":"1","duration_ns":1,"timeout_ns":%d,"offer":%q}`, b.timeout, offer)
	request, reply := httptest.NewRequest(method, control.Prefix+path, strings.NewReader(body)), httptest.NewRecorder()
	request.RemoteAddr = fmt.Sprintf("127.0.0.%d:1", caller)
	b.routes.ServeHTTP(reply, request)
	return reply.Body.String()
}

func (b *bed) probe(t *testing.T) spec.Result {
	s := spec.Spec{Test: spec.SendLat, Transport: spec.TCP}
	return b.env.Run(t.Context(), control.NewClient(b.env.Allow), Request{Target: spec.Target{Host: "127.0.0.1"}, Spec: s, Logger: b.env.Logger})
}

func wantIn(t *testing.T, reply, part string) {
	t.Helper()
	if !strings.Contains(reply, part) {
		t.Errorf("want %s in %s", part, reply)
	}
}

func TestCallsThatAreRepeatedOpenNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBed(t)
		for range 2 {
			wantIn(t, b.call(1, http.MethodPut, "sessions/x", ""), "answer")
		}
		for range 2 {
			wantIn(t, b.call(1, http.MethodDelete, "sessions/x", ""), `"sent":7`)
			synctest.Wait()
		}
		wantIn(t, b.call(1, http.MethodPut, "sessions/x", ""), "session is gone")
		wantIn(t, b.call(2, http.MethodDelete, "sessions/x", ""), "session is gone")
		if opened, held := b.env.Answered.Load(), b.env.Limiter.Usage().Sessions; opened != 1 || held != 0 {
			t.Errorf("%d sessions were opened, and %d are held", opened, held)
		}
	})
}

func TestEndedSessionsAreForgottenInTurn(t *testing.T) {
	r := register{ended: map[sessionKey]*report{}}
	for i := range 3 * maxEnded {
		r.end(sessionKey{id: fmt.Sprint(i)}, nil)
	}
	if _, kept := r.ended[sessionKey{id: fmt.Sprint(2 * maxEnded)}]; !kept || len(r.ended) != maxEnded {
		t.Errorf("%d are remembered; the oldest that should be: %v", len(r.ended), kept)
	}
}

func TestAHungDriverTakesABoundedNumberOfWorkers(t *testing.T) {
	const sessions = 32
	for name, c := range map[string]struct {
		work func(t *testing.T, b *bed, n int)
		most int64
	}{
		"one caller's sessions": {func(_ *testing.T, b *bed, n int) { b.call(1, http.MethodPut, fmt.Sprint("sessions/", n), "hang") }, sessions + 1},
		"everyone's sessions":   {func(_ *testing.T, b *bed, n int) { b.call(n%200, http.MethodPut, fmt.Sprint("sessions/", n), "hang") }, 4*sessions + 1},
		"one caller's calls":    {func(_ *testing.T, b *bed, _ int) { b.call(1, http.MethodGet, "host", "") }, 512},
		"everyone's calls":      {func(_ *testing.T, b *bed, n int) { b.call(n%200, http.MethodGet, "host", "") }, 2048},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := newBed(t)
			for n := range 2200 {
				go c.work(t, b, n)
				if n == 1100 {
					time.Sleep(time.Hour) // past every lease
				}
			}
			if synctest.Wait(); b.hanging.Load() != c.most {
				t.Errorf("%s: %d workers hang, want %d", name, b.hanging.Load(), c.most)
			}
		})
	}
	synctest.Test(t, func(t *testing.T) {
		b := newBed(t)
		for range 100 {
			wantIn(t, b.probe(t).Failure.Error(), "resources (local): A call into the driver")
		}
		if b.hanging.Load() != sessions || b.env.Overdue.Load() != sessions {
			t.Errorf("of its own probes %d hang, and %d are overdue", b.hanging.Load(), b.env.Overdue.Load())
		}
	})
}

func TestAFloodFromOneCallerLeavesRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBed(t)
		for n := range 1000 {
			go b.call(1, http.MethodPut, fmt.Sprint("sessions/", n), "")
		}
		synctest.Wait()
		wantIn(t, b.call(2, http.MethodPut, "sessions/x", ""), "answer")
		if time.Sleep(leaseMargin + ms); b.env.Limiter.Usage().Sessions != 0 {
			t.Errorf("after the lease: %+v", b.env.Limiter.Usage())
		}
	})
}

func TestTheLeaseEndsOnTimeWhateverTimeoutIsAskedFor(t *testing.T) {
	longest := spec.DefaultPolicy().Limits.MaxDuration + spec.TimeoutMargin
	for asked, lease := range map[time.Duration]time.Duration{7 * time.Second: 9 * time.Second, 1000 * time.Hour: longest + 2*time.Second} {
		synctest.Test(t, func(t *testing.T) {
			b := newBed(t)
			b.timeout = asked
			wantIn(t, b.call(1, http.MethodPut, "sessions/x", ""), "answer")
			time.Sleep(lease - ms)
			before := b.env.Limiter.Usage().Sessions
			time.Sleep(2 * ms)
			if after := b.env.Limiter.Usage().Sessions; before != 1 || after != 0 {
				t.Errorf("with a timeout of %s, %d sessions just before %s, and %d just after", asked, before, lease, after)
			}
		})
	}
}

func TestOneCallersProbesAreBoundedWhileTheyWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBed(t)
		ask := func(caller admit.Caller, takes time.Duration) *spec.Failure {
			return b.env.attend(t.Context(), caller, spec.Result{}, func() spec.Result { time.Sleep(takes); return spec.Result{} }).Failure
		}
		for range maxUnderWay {
			go func() { _ = ask("http", time.Second) }()
		}
		synctest.Wait()
		wantIn(t, fmt.Sprint(ask("http", 0)), "busy (local): 1024 of your probes")
		other := ask("schedule", 2*time.Second)
		if later := ask("http", 0); other != nil || later != nil {
			t.Errorf("another caller got %v, and this one afterwards %v", other, later)
		}
	})
}
