package probe_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/common/config"
	"go.uber.org/goleak"

	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/short"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// hosts is a resolver of the test's own.
type hosts struct{ sync.Map }

func (h *hosts) LookupNetIP(ctx context.Context, _, host string) ([]netip.Addr, error) {
	if deadline, _ := ctx.Deadline(); host == "slow" {
		time.Sleep(time.Until(deadline) - 100*time.Millisecond)
	}
	if addrs, ok := h.Load(host); ok {
		return addrs.([]netip.Addr), nil
	}
	return nil, errors.New("no such host")
}

func (h *hosts) set(name string, addrs ...string) {
	var parsed []netip.Addr
	for _, addr := range addrs {
		parsed = append(parsed, netip.MustParseAddr(addr))
	}
	h.Store(name, parsed)
}

func newAgent(t *testing.T, name string, resolver *hosts, edit func(*spec.Policy, *probe.Client)) *probe.Agent {
	t.Helper()
	if resolver == nil {
		resolver = &hosts{}
	}
	a := probe.New(probe.Options{Name: name, Resolver: resolver})
	t.Cleanup(a.Close)
	policy, client := spec.DefaultPolicy(), probe.Client{}
	policy.Limits.PauseFile, policy.AllowLocalSubnets, policy.ExcludeDevices = "", false, []string{"*"}
	if edit != nil {
		edit(&policy, &client)
	}
	if err := a.Configure(policy, client); err != nil {
		t.Fatal(err)
	}
	return a
}

func listen(t *testing.T, address string, handler http.Handler) spec.Target {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	target, _ := spec.ParseTarget(listener.Addr().String())
	return target
}

func run(t *testing.T, a *probe.Agent, target spec.Target, options ...string) spec.Result {
	t.Helper()
	values := spec.Values{"transport": "tcp", "iterations": "3"}
	for _, option := range options {
		name, value, _ := strings.Cut(option, "=")
		values[name] = value
	}
	s, err := spec.Parse(values)
	if err == nil {
		s, err = s.Resolve(spec.Spec{})
	}
	if err != nil {
		t.Fatal(err)
	}
	return a.Run(t.Context(), probe.Request{Target: target, Spec: s})
}

func want(t *testing.T, r spec.Result, outcome string, words ...string) {
	t.Helper()
	got, advice := "pass", ""
	if f := r.Failure; f != nil {
		got, advice = fmt.Sprint(f.Reason, " ", f.Side), f.Advice
	}
	for _, word := range words {
		if rest, absent := strings.CutPrefix(word, "!"); strings.Contains(advice, rest) == absent {
			t.Errorf("want %q in: %s", word, advice)
		}
	}
	if got != outcome {
		t.Errorf("%s, want %s: %s", got, outcome, advice)
	}
}

const anyPort = "127.0.0.1:0"

func TestAHostProbesItselfWithoutWaitingForItsOwnLock(t *testing.T) {
	a := newAgent(t, "a", nil, nil)
	r := run(t, a, listen(t, anyPort, a.Handler()), "test=send_bw")
	want(t, r, "pass")
	if stats := a.Stats(); r.Peer != "a" || stats.Sessions != 0 || stats.Initiated != 1 || stats.Answered != 1 || stats.TrafficBytes < 3<<16 {
		t.Errorf("peer %q, %+v", r.Peer, stats)
	}
}

func TestANameIsFollowedToItsAllowedAddresses(t *testing.T) {
	resolver := &hosts{}
	a := newAgent(t, "a", resolver, nil)
	target := listen(t, "127.0.0.2:0", newAgent(t, "old", nil, nil).Handler())
	listen(t, fmt.Sprint("127.0.0.3:", target.Port), newAgent(t, "new", nil, nil).Handler())
	target.Host = "peer"
	want(t, run(t, a, target), "resolve local")
	for _, step := range [][]string{{"old", "127.0.0.4", "127.0.0.2"}, {"new", "127.0.0.3"}} {
		resolver.set("peer", step[1:]...)
		if r := run(t, a, target); r.Peer != step[0] || !r.Success() {
			t.Errorf("at %v: reached %q: %v", step[1:], r.Peer, r.Failure)
		}
	}
	// Were the guard to fail, these would still stay on this machine.
	resolver.set("peer", "0.0.0.0")
	want(t, run(t, a, target), "denied local", `"allow"`)
}

func TestAServiceThatIsNoPeerShowsNothing(t *testing.T) {
	var followed atomic.Bool
	elsewhere := listen(t, anyPort, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { followed.Store(true) }))
	t.Setenv("HTTP_PROXY", "http://"+elsewhere.String())
	resolver := &hosts{}
	resolver.set("service", "127.0.0.1") // Go never proxies a loopback address that is written as one
	a := newAgent(t, "a", resolver, nil)
	for _, handler := range []http.HandlerFunc{
		func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"name":"secret"}`) },
		func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "http://"+elsewhere.String()+"/secret", http.StatusFound)
		},
		func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := w.(http.Hijacker).Hijack()
			_, _ = io.WriteString(conn, "SSH-2.0-secret\r\n")
			_ = conn.Close()
		},
	} {
		r := run(t, a, spec.Target{Host: "service", Port: listen(t, anyPort, handler).Port})
		want(t, r, "agent_unreachable peer", "!secret")
		if r.Peer != "" || r.Unreachable || followed.Load() {
			t.Errorf("peer %q, unreachable %v, followed %v", r.Peer, r.Unreachable, followed.Load())
		}
	}
}

func TestAFrozenPeerEndsInTime(t *testing.T) {
	short.Skip(t, short.Slow)
	resolver := &hosts{}
	resolver.set("slow", "127.0.0.1")
	a, frozen := newAgent(t, "a", resolver, nil), listen(t, anyPort, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	want(t, run(t, a, spec.Target{Host: "slow", Port: frozen.Port}, "timeout=2s"), "busy local", "Setting up took most")
	r := run(t, a, frozen, "timeout=2s")
	want(t, r, "agent_unreachable peer", "did not reply in time")
	if r.Unreachable || r.Elapsed > 3*time.Second {
		t.Errorf("unreachable %v after %s", r.Unreachable, r.Elapsed)
	}
}

func TestSecretsGoOnlyToListedPeers(t *testing.T) {
	a := newAgent(t, "a", nil, func(_ *spec.Policy, c *probe.Client) {
		c.Config.BasicAuth = &config.BasicAuth{Username: "u", Password: "p"}
	})
	b := newAgent(t, "b", nil, nil)
	target := listen(t, anyPort, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, _, ok := r.BasicAuth(); !ok {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		b.Handler().ServeHTTP(w, r)
	}))
	want(t, run(t, a, target), "denied peer", "only to listed peers")
	a.SetPeers([]spec.Target{target}, "")
	want(t, run(t, a, target), "pass")
}

// rewriting passes calls on to a handler, with each request's body changed.
func rewriting(next http.Handler, from, to string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(strings.NewReader(strings.Replace(string(body), from, to, 1)))
		next.ServeHTTP(w, r)
	})
}

func TestWhatAResponderRefuses(t *testing.T) {
	a := newAgent(t, "a", nil, nil)
	b := newAgent(t, "b", nil, func(p *spec.Policy, _ *probe.Client) { p.Limits.MaxDuration = time.Second }).Handler()
	want(t, run(t, a, listen(t, anyPort, rewriting(b, `"options":{`, `"options":{"warp":"9",`))), "version peer", `"warp"`)
	want(t, run(t, a, listen(t, anyPort, rewriting(b, `"iterations":"3"`, `"iterations":"-3"`))), "version peer", `"iterations"`)
	want(t, run(t, a, listen(t, anyPort, rewriting(b, `{`, `{"pad":"`+strings.Repeat("x", 1<<18)+`",`))), "version peer", "256KiB")
	want(t, run(t, a, listen(t, anyPort, rewriting(b, `{`, `{"from_a_later_release":1,`))), "pass")
	want(t, run(t, a, listen(t, anyPort, b), "duration=2s"), "denied peer", "limits.max_duration")
	want(t, run(t, a, listen(t, anyPort, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.RemoteAddr = "203.0.113.1:1"
		b.ServeHTTP(w, r)
	}))), "denied peer", "203.0.113.1", `"allow"`)
}

func TestACallerClosesOnlyItsOwnSessions(t *testing.T) {
	b := newAgent(t, "b", nil, nil).Handler()
	var stolen atomic.Int64
	r := run(t, newAgent(t, "a", nil, nil), listen(t, anyPort, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			thief, answer := httptest.NewRequest(r.Method, r.URL.Path, nil), httptest.NewRecorder()
			thief.RemoteAddr = "127.0.0.9:1"
			b.ServeHTTP(answer, thief)
			stolen.Store(int64(answer.Code))
		}
		b.ServeHTTP(w, r)
	})), "test=send_bw")
	if want(t, r, "pass"); stolen.Load() != http.StatusUnprocessableEntity {
		t.Errorf("another caller got status %d", stolen.Load())
	}
}

func TestABusyResponderIsAskedAgain(t *testing.T) {
	b := newAgent(t, "b", nil, func(p *spec.Policy, _ *probe.Client) { p.Limits.MaxSessions = 1 })
	target := listen(t, anyPort, b.Handler())
	var all sync.WaitGroup
	for range 4 {
		a := newAgent(t, "a", nil, nil)
		all.Go(func() { want(t, run(t, a, target, "iterations=100000000", "duration=200ms", "timeout=30s"), "pass") })
	}
	if all.Wait(); b.Stats().Refused[spec.Busy] == 0 {
		t.Error("nobody had to wait")
	}
}

// No message may crash a responder, or leave it holding anything once it is closed.
func FuzzPeerMessages(f *testing.F) {
	for _, offer := range []string{`{}`, `null`, `{"link":{"mtu":-1},"shape":{"size":-1},"qps":[4294967295]}`, `{"address":"127.0.0.1"}`} {
		for _, transport := range spec.Transports() {
			f.Add("sessions/x", fmt.Sprintf(`{"options":{"transport":%q},"token":"1","duration_ns":1,"timeout_ns":1,"offer":%s}`, transport, offer))
		}
	}
	f.Add("pings/x", `{"options":{"test":"ping"},"qp":1,"interval_ns":-9223372036854775808,"link":{"from":{"port":-1}}}`)
	f.Add("sessions/x", `{"timeout_ns":9223372036854775807`)
	f.Fuzz(func(t *testing.T, path, body string) {
		if path != "pings/x" {
			path = "sessions/x"
		}
		b := newAgent(t, "b", nil, nil)
		request, answer := httptest.NewRequest(http.MethodPut, "/peer/v1/"+path, strings.NewReader(body)), httptest.NewRecorder()
		request.RemoteAddr = "127.0.0.1:1"
		b.Handler().ServeHTTP(answer, request)
		if b.Close(); !json.Valid(answer.Body.Bytes()) || b.Stats().Sessions != 0 {
			t.Errorf("reply %q, %+v", answer.Body, b.Stats())
		}
	})
}
