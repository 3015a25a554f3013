// Package hostset_test runs check, explain and accept against real daemons on the stand-in device.
package hostset_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/hostset"
	"github.com/fabric-exporter/fabric_exporter/internal/maintenance"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

const (
	// pings leaves out read_lat, whose polling would starve other tests' daemons of the two cores.
	pings = "modules: {ping: {test: ping, interval: 50ms}}\n"
	// slowest is the least rate that counts as known, since software devices claim 2.5 Gbit/s. Two cores fill several such links.
	slowest = 5 * standin.Gbit
)

// shape is a fleet whose hosts are alike, but for what change does.
type shape struct {
	hosts, rails int
	// probing has the daemons list each other. Otherwise they only answer, and have no verdicts.
	probing     bool
	maintenance bool
	config      string
	change      func(*rig.Member)
}

type fleet []*rig.Node

func (s shape) start(t *testing.T) (f fleet) {
	t.Helper()
	c := rig.NewClusterOn(t, standin.Options{RoundTrip: 4 * time.Microsecond, Rate: slowest})
	file := filepath.Join(t.TempDir(), "maintenance.json")
	if s.maintenance {
		if _, err := maintenance.Start(file, time.Hour, time.Now()); err != nil {
			t.Fatal(err)
		}
	}
	for n := 1; n <= s.hosts; n++ {
		m := rig.Member{N: n, Devices: rig.Rails(s.rails), Config: pings + s.config, Args: []string{"--maintenance.file", file}}
		if !strings.Contains(s.config, "limits") {
			m.Config += "limits: {pause_file: ''}\n"
		}
		if s.probing {
			m.Listed = s.hosts
		}
		if s.change != nil {
			s.change(&m)
		}
		f = append(f, c.Start(m))
	}
	return f
}

func (f fleet) awaitHealth(t *testing.T) {
	t.Helper()
	for _, n := range f {
		rig.AwaitReport(t, n.URL(""), "health", rig.AllHealthy)
	}
}

// port is that of a rail of host n, which counts from 1.
func (f fleet) port(n, rail int) *standin.Link { return f[n-1].Host.Devices()[rail].Port(1) }

// launch runs a command about all the hosts, on a machine without an adapter.
func (f fleet) launch(t *testing.T, args ...string) *rig.Process {
	t.Helper()
	for _, n := range f {
		args = append(args, n.Address)
	}
	if !slices.Contains(args, "--config.file") {
		args = append(args, "--config.file", rig.ConfigFile(t, ""))
	}
	return rig.Launch(t, []string{"TZ=UTC"}, args...)
}

func (f fleet) text(t *testing.T, code int, args ...string) string {
	t.Helper()
	p := f.launch(t, args...)
	rig.Equal(t, "the exit code", p.Wait(), code)
	return p.Output()
}

type outcome struct {
	hostset.Outcome
	t      *testing.T
	output string
}

func (f fleet) ask(t *testing.T, args ...string) outcome {
	t.Helper()
	return outcomeOf(t, f.launch(t, append(args, "--json")...))
}

// outcomeOf also holds the exit code against the verdict.
func outcomeOf(t *testing.T, p *rig.Process) outcome {
	t.Helper()
	code := p.Wait()
	o := outcome{t: t, output: p.Output()}
	_, object, _ := strings.Cut(o.output, `{"verdict"`)
	if err := json.Unmarshal([]byte(`{"verdict"`+object), &o.Outcome); err != nil {
		t.Fatalf("%v: %s", err, o.output)
	}
	rig.Equal(t, "the exit code", code, map[hostset.Verdict]int{hostset.Pass: 0, hostset.Fail: 1, hostset.Unknown: 2}[o.Verdict])
	return o
}

func (o outcome) found() (found []string) {
	for _, f := range o.Findings {
		found = append(found, fmt.Sprintf("%s %s", f.Where(), f.Cause))
	}
	return found
}

// is wants exactly these findings, each as its place and cause, and these hosts to drain.
func (o outcome) is(verdict hostset.Verdict, drain string, findings ...string) outcome {
	o.t.Helper()
	if o.Verdict != verdict || strings.Join(o.Drain, " ") != drain || !slices.Equal(slices.Sorted(slices.Values(o.found())), findings) {
		o.t.Errorf("want %s, draining %q, with %q, and got %q:\n%s", verdict, drain, findings, o.found(), o.output)
	}
	return o
}

// blamesNobody holds on a busy machine too, where a sound fleet may be impossible to judge.
func (o outcome) blamesNobody() outcome {
	o.t.Helper()
	if o.Verdict == hostset.Unknown {
		o.t.Logf("it could not judge: %+v", o.NotJudged)
		return o.is(hostset.Unknown, "")
	}
	return o.is(hostset.Pass, "")
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}
