package cli_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func mixedFleet(_ context.Context, request probe.Request, r *spec.Result) {
	switch request.Target.Host {
	case "gpu2":
		r.RTT, r.Notes = roundTrips(3*time.Millisecond), []string{"The MTUs differ."}
	case "gpu3", "gpu6":
		fail(r, spec.AgentUnreachable, spec.SidePeer, "Start the exporter there.")
	case "gpu5":
		fail(r, spec.NoAnswer, spec.SidePath, "Look at the switches.")
	}
}

func stressed(_ context.Context, request probe.Request, r *spec.Result) {
	rates := spec.StressRates{RequestsSent: 41000, RequestsReceived: 40000, MessageBytes: 1e8, RDMABytesIn: 2e9, SendCallSeconds: 3e-6, MessagesSent: 160000, MessagesReceived: 159000, Congestions: 2}
	request.Progress(spec.Progress{Elapsed: time.Second, Rates: rates, MeanRTT: 24 * time.Microsecond, CPU: 0.5})
	request.Progress(spec.Progress{Elapsed: 2 * time.Second})
	r.Stress = &rates
}

// newHost has one port down and one slow, and its peer has another slow one.
func newHost() *fakeAgent {
	return &fakeAgent{ports: ports(400, 0, 200, 400), hosts: map[string][]spec.Port{"b": ports(400, 400, 400, 100)}}
}

func TestOutput(t *testing.T) {
	const accept = "b --test write_bw --device all --expect-rails 4 --expect-rate 400Gbit/s"
	for _, c := range []struct {
		golden, line string
		agent        *fakeAgent
		code         int
	}{
		{"latency.txt", "b", &fakeAgent{}, 0},
		{"latency.json", "b --json", &fakeAgent{}, 0},
		{"histogram.txt", "b --test ib_send_lat -H", &fakeAgent{}, 0},
		{"fleet.txt", "gpu[1-6]", &fakeAgent{alter: mixedFleet}, 1},
		{"sweep.txt", "b --test ud_bw -a", &fakeAgent{alter: func(_ context.Context, _ probe.Request, r *spec.Result) {
			r.Loss = &spec.Loss{Sent: 1e6, Lost: uint64(r.Size / 512)}
		}}, 0},
		{"black-hole.txt", "b --test write_lat --sizes 512..1MiB", &fakeAgent{alter: func(_ context.Context, _ probe.Request, r *spec.Result) {
			if r.Size > spec.KiB {
				fail(r, spec.NoAnswer, spec.SidePath, "Look at the switches.")
			}
		}}, 1},
		{"ping.txt", "b --test ping", &fakeAgent{alter: func(_ context.Context, _ probe.Request, r *spec.Result) {
			r.CPU, r.Loss, r.Pings = nil, &spec.Loss{Sent: 32, Lost: 16}, &spec.Pings{Small: spec.Loss{Sent: 16}, MTU: spec.Loss{Sent: 16, Lost: 16}}
			r.Judge()
		}}, 1},
		{"stress.txt", "b --test stress -D 2", &fakeAgent{alter: stressed}, 0},
		{"stress.json", "b --test stress -D 2 --json", &fakeAgent{alter: stressed}, 0},
		{"accept.txt", accept, newHost(), 1},
		{"accept.json", accept + " --json", newHost(), 1},
		{"accept.prom", accept + " --prom", newHost(), 1},
	} {
		t.Run(c.golden, func(t *testing.T) {
			got := c.agent.run(t.Context(), t, c.line)
			if got.code != c.code || got.stderr != "" {
				t.Errorf("exit code %d, want %d, with %q", got.code, c.code, got.stderr)
			}
			golden(t, c.golden, got.stdout)
		})
	}
}

func TestPromRepeatsNoLabelSet(t *testing.T) {
	agent := newHost()
	agent.alter = mixedFleet
	got := agent.run(t.Context(), t, "gpu[1-3] gpu1 GPU1:19879 gpu1:1 self --device all --sizes 8,8..16 --expect-rails 5 --prom")
	if problems, err := promlint.New(strings.NewReader(got.stdout)).Lint(); err != nil || len(problems) > 0 || got.stderr != "" {
		t.Errorf("%v, %v, %s", problems, err, got.stderr)
	}
	const checks = 1 + 4 // the probes of gpu3 say that it cannot be asked
	if n := strings.Count(got.stdout, "\nprobe_success{"); n != len(agent.requests)+checks {
		t.Errorf("%d series of probe_success for %d probes and %d checks", n, len(agent.requests), checks)
	}
}

func TestTheLeastBandwidthComesFirst(t *testing.T) {
	agent := &fakeAgent{hosts: map[string][]spec.Port{"h1": ports(200), "h3": ports(100)}}
	out := agent.run(t.Context(), t, "h[1-3] --test write_bw").stdout
	if slowest, slow, fast := strings.Index(out, "\nh3"), strings.Index(out, "\nh1"), strings.Index(out, "\nh2"); slowest < 0 || slowest > slow || slow > fast {
		t.Errorf("want h3, h1, h2:\n%s", out)
	}
}

func TestOnlyATerminalGetsProgress(t *testing.T) {
	piped := (&fakeAgent{}).run(t.Context(), t, "h[1-2] --test write_bw")
	shown := (&fakeAgent{terminal: true}).run(t.Context(), t, "h[1-2] --test write_bw")
	if piped.stderr != "" || piped.stdout != shown.stdout {
		t.Errorf("on a pipe: %+v", piped)
	}
	if !strings.Contains(shown.stderr, "[1/2] h2") || !strings.HasSuffix(shown.stderr, "\r\x1b[K") {
		t.Errorf("want progress that is erased at the end, got %q", shown.stderr)
	}
}
