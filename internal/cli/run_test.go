package cli_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/fabric-exporter/fabric_exporter/internal/cli"
	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func TestExitCodes(t *testing.T) {
	byName := func(_ context.Context, request probe.Request, r *spec.Result) {
		switch name := request.Target.Host; name {
		case "fine":
		case "unjudged":
			r.Unjudged = "Too short."
		default:
			fail(r, spec.Reason(name), spec.SidePeer, "Advice.")
		}
	}
	cases := map[string]int{"fine": 0, "fine unjudged": 2, "busy no_answer unjudged fine": 1}
	for _, reason := range spec.Reasons() {
		if cases["fine "+string(reason)] = 2; reason.FabricFault() {
			cases["fine "+string(reason)] = 1
		}
	}
	for line, want := range cases {
		for _, format := range []string{"", " --json", " --prom"} {
			if got := (&fakeAgent{alter: byName}).run(t.Context(), t, line+format); got.code != want {
				t.Errorf("%s%s: exit code %d, want %d", line, format, got.code, want)
			}
		}
	}
}

func TestSweeps(t *testing.T) {
	for line, want := range map[string]string{
		"--test write_bw -a":                  "2B 4B 8B 16B 32B 64B 128B 256B 512B 1KiB 2KiB 4KiB 8KiB 16KiB 32KiB 64KiB 128KiB 256KiB 512KiB 1MiB 2MiB 4MiB 8MiB",
		"--sizes 100..1000,8":                 "8B 100B 200B 400B 800B 1000B",
		"-c ud --sizes 512..1MiB":             "512B 1KiB",
		"-c ud --sizes 512,2KiB":              "512B 2KiB", // the agent's to refuse, with the MTU
		"-c ud -m 512 --sizes 256..8MiB":      "256B 512B",
		"-c rds --sizes 256KiB..8MiB":         "256KiB 512KiB 1MiB",
		"--sizes 8..16 --max-rtt 1ns":         "8B 16B",
		"--sizes 8..16 --expect-rate 800Gbps": "8B 16B",
	} {
		agent := &fakeAgent{alter: func(_ context.Context, _ probe.Request, r *spec.Result) { r.Judge() }}
		out := agent.run(t.Context(), t, "b "+line)
		var sizes []string
		for _, request := range agent.requests {
			sizes = append(sizes, request.Spec.Size.Value.String())
		}
		if got := strings.Join(sizes, " "); got != want {
			t.Errorf("%s: ran %s, want %s. %s", line, got, want, out.stderr)
		}
	}
}

func TestOnlyLightTestsRunSideBySide(t *testing.T) {
	for _, c := range []struct {
		line, config string
		want         int
	}{
		{"", "", 2},
		{"", "limits: {max_pollers: 16}", 4},
		{"--test write_bw", "", 1},
		{"--sizes 8,1MiB", "", 1},
		{"--cpu 1", "", 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			agent := &fakeAgent{config: c.config, alter: func(context.Context, probe.Request, *spec.Result) { time.Sleep(time.Second) }}
			if out := agent.run(t.Context(), t, "h[1-9] "+c.line); agent.most != c.want || len(agent.listed) != 9 {
				t.Errorf("%+v: %d at once, and %d listed peers. %s", c, agent.most, len(agent.listed), out.stderr)
			}
		})
	}
}

func TestAnInterruptPrintsWhatWasFinished(t *testing.T) {
	for _, format := range []string{"", "--json", "--prom"} {
		ctx, interrupt := context.WithCancel(t.Context())
		agent := &fakeAgent{alter: func(ctx context.Context, request probe.Request, r *spec.Result) {
			if request.Target.Host == "h2" {
				interrupt()
				<-ctx.Done()
				fail(r, spec.NoAnswer, spec.SidePath, "Cut short.")
			}
		}}
		got := agent.run(ctx, t, "h[1-4] --test write_bw "+format)
		if !strings.Contains(got.stdout, "h1") || strings.Contains(got.stdout, "h2") || len(agent.requests) != 2 ||
			got.code != 2 || !strings.Contains(got.stderr, "interrupted after 1 of 4") {
			t.Errorf("%q: after %d probes: %+v", format, len(agent.requests), got)
		}
	}
}

func TestExpectations(t *testing.T) {
	peer := func(rates ...float64) map[string][]spec.Port { return map[string][]spec.Port{"b": ports(rates...)} }
	for name, c := range map[string]struct {
		agent *fakeAgent
		line  string
		code  int
		want  string
	}{
		"all is there":     {&fakeAgent{ports: ports(400, 400), hosts: peer(400, 400)}, "-d all --expect-rails 2 --expect-rate 400Gbit/s", 0, "2 passed."},
		"an adapter short": {&fakeAgent{ports: ports(400), hosts: peer(400, 400)}, "-d all --expect-rails 2", 1, "threshold (local): This host has 1 of the expected 2"},
		"down at the peer": {&fakeAgent{ports: ports(400, 400), hosts: peer(400, 0)}, "--expect-rails 2", 1, "port_down (peer): The peer has 1 of the expected 2 rails active: mlx5_1/1 is down"},
		"no adapter":       {&fakeAgent{portsErr: spec.Fail(spec.NoDevice, spec.SideLocal, "None."), hosts: peer(400)}, "--expect-rails 1", 1, "This host has 0"},
		"no library":       {&fakeAgent{portsErr: spec.Fail(spec.Unsupported, spec.SideLocal, "Install it."), hosts: peer(400)}, "--expect-rails 1", 2, "Install it."},
		"a silent peer":    {&fakeAgent{ports: ports(400)}, "--expect-rails 1", 2, "rails: agent_unreachable"},
		"another rail": {&fakeAgent{ports: ports(400, 400), hosts: peer(400, 400), alter: func(_ context.Context, _ probe.Request, r *spec.Result) {
			if r.Route.Device == "mlx5_1" {
				fail(r, spec.NoDevice, spec.SidePeer, "Not on that rail.")
				r.Failure.Cause = spec.NoSharedRail
			}
		}}, "-d all --expect-rails 2", 1, "shares 1 of the expected 2 rails"},
		"a stopped exporter counts once for each rail": {&fakeAgent{ports: ports(400, 400), alter: func(_ context.Context, _ probe.Request, r *spec.Result) {
			fail(r, spec.AgentUnreachable, spec.SidePeer, "Start it.")
		}}, "-d all --expect-rails 2", 2, "0 passed, 2 could not be tested."},
		"a port that nothing reached": {&fakeAgent{ports: ports(400), hosts: peer(400, 400)}, "-d all", 2, "No probe reached the peer's mlx5_1/1"},
		"a port that is no rail":      {&fakeAgent{ports: ports(400), hosts: peer(400, 25)}, "-d all --expect-rails 1", 0, "ok"},
		"one port reached twice": {&fakeAgent{ports: ports(400, 400), hosts: peer(400, 400), alter: func(_ context.Context, _ probe.Request, r *spec.Result) {
			r.Route.PeerDevice = "mlx5_0"
		}}, "-d all --expect-rails 2", 2, "No probe reached the peer's mlx5_1/1"},
		"one port that was asked for": {&fakeAgent{ports: ports(400), hosts: peer(400, 400)}, "-d all --peer-device mlx5_0", 0, "ok"},
		"this host as its own target": {&fakeAgent{alter: func(_ context.Context, _ probe.Request, r *spec.Result) {
			r.Route.ToItself = true
		}}, "--test write_bw --min-bandwidth 90%", 2, "unjudged: The target is this same port"},
		"an equal LID on another host": {&fakeAgent{alter: func(_ context.Context, _ probe.Request, r *spec.Result) {
			r.Route.GID, r.Route.PeerGID, r.Route.LID, r.Route.PeerLID = nil, nil, 7, 7
		}}, "--test write_bw --min-bandwidth 90%", 0, "ok"},
		"rds without an exporter": {&fakeAgent{alter: func(_ context.Context, _ probe.Request, r *spec.Result) {
			fail(r, spec.AgentUnreachable, spec.SidePeer, "Start it.")
		}}, "-c rds", 2, "--test ping needs no exporter"},
		"half speed passes its own share": {&fakeAgent{ports: ports(400), hosts: peer(200)}, "--test write_bw --min-bandwidth 90% --expect-rate 400Gbit/s", 1, "threshold (peer): The peer's mlx5_0/1 runs at 200Gbit/s"},
		"slow and busy": {&fakeAgent{ports: ports(200), alter: func(_ context.Context, _ probe.Request, r *spec.Result) {
			fail(r, spec.Busy, spec.SidePeer, "Later.")
		}}, "-d all --expect-rate 400Gbit/s", 1, "The probe did not run: busy"},
		"an unknown rate": {&fakeAgent{alter: func(_ context.Context, _ probe.Request, r *spec.Result) { r.Route.LinkRate = 0 }}, "--expect-rate 400Gbit/s", 2, "cannot be checked"},
	} {
		if got := c.agent.run(t.Context(), t, "b "+c.line); got.code != c.code || !strings.Contains(got.stdout, c.want) {
			t.Errorf("%s: want exit code %d and %q, got %d:\n%s%s", name, c.code, c.want, got.code, got.stdout, got.stderr)
		}
	}
}

func TestEveryDeviceOnAHostWithNone(t *testing.T) {
	agent := &fakeAgent{portsErr: spec.Fail(spec.NoDevice, spec.SideLocal, "None.")}
	agent.run(t.Context(), t, "b --device all")
	if len(agent.requests) != 1 || agent.requests[0].Spec.Device.Set {
		t.Errorf("want one probe that names no device, so that the agent says why: %+v", agent.requests)
	}
}

func TestThePackagedConfigurationIsAFallback(t *testing.T) {
	dir := t.TempDir()
	packaged, given, missing := filepath.Join(dir, "packaged.yml"), filepath.Join(dir, "given.yml"), filepath.Join(dir, "missing.yml")
	for _, path := range []string{packaged, given} {
		if err := os.WriteFile(path, []byte("defaults: {dscp: 26}"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range [][3]string{{"", packaged, packaged}, {given, packaged, given}, {"", missing, ""}} {
		cfg, err := cli.LoadConfig(c[0], c[1])
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(c[2], cfg.File); diff != "" {
			t.Error(diff)
		}
	}
	if _, err := cli.LoadConfig(missing, packaged); err == nil {
		t.Error("the fallback stood in for a file that was asked for")
	}
}
