package hostset_test

import (
	"context"
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/hostset"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/monitor"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

func at(t time.Time) string { return t.Format(time.RFC3339Nano) }

// awaitScrapes waits until Prometheus has, from every host, a scrape with a verdict from after a time.
func awaitScrapes(t *testing.T, m *monitor.Monitor, after time.Time) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	expr := fmt.Sprintf("count(timestamp(fabric_host_judged_pairs) > %d and fabric_host_judged_pairs > 0) == 4", after.Unix()+1)
	if _, err := m.Await(ctx, expr); err != nil {
		t.Fatal(err)
	}
}

func TestExplainTellsOneStoryFromTheDaemonsAndFromPrometheus(t *testing.T) {
	t.Parallel()
	f := shape{hosts: 4, rails: 1, probing: true}.start(t)
	var targets []monitor.Target
	for _, n := range f {
		targets = append(targets, monitor.Target{Address: n.Address})
	}
	m := monitor.New(t, monitor.Options{Targets: targets, Lean: true, NoAlertmanager: true})
	f.awaitHealth(t)
	awaitScrapes(t, m, time.Now())
	calm := time.Now()
	awaitScrapes(t, m, calm.Add(time.Second))
	before := time.Now()

	f.port(4, 0).SetFaults(standin.In, standin.Faults{DropAll: true})
	rig.AwaitReport(t, f[3].URL(""), "a silence", func(r fabric.Report) bool { return r.Ports[0].Cause == fabric.NoAnswer })
	f.ask(t, "explain", "--from", at(calm)).is(hostset.Fail, "gpu004", "gpu004 mlx5_0/1 no_answer")
	f.port(4, 0).SetFaults(standin.In, standin.Faults{})
	mended := time.Now()
	f.awaitHealth(t)
	awaitScrapes(t, m, time.Now())

	story := regexp.MustCompile(`^Network: yes\ngpu004 mlx5_0/1  silent from [\d: -]+ to [\d: -]+, to all peers  drain\nDrain: gpu004\n$`)
	for _, source := range [][]string{{"explain"}, {"explain", "--prometheus", m.URL()}} {
		if text := f.text(t, 1, append(source, "--from", at(calm))...); !story.MatchString(text) {
			t.Errorf("%v tells:\n%s", source, text)
		}
		for _, found := range f.ask(t, append(source, "--from", at(calm))...).Findings {
			rig.Within(t, "the start", found.Start.Sub(before).Seconds(), -1, 2)
			rig.Within(t, "the end", found.End.Sub(mended).Seconds(), -2, 1)
		}
		f.ask(t, append(source, "--from", at(calm), "--to", at(calm.Add(time.Second/2)))...).blamesNobody()
		f[:3].ask(t, append(source, "--from", at(calm))...).blamesNobody()
		contains(t, f[:3].ask(t, append(source, "--from", "-1h")...).is(hostset.Unknown, "").output, "It has no history before")
	}

	// A restart takes the daemon's own record. Its peers and Prometheus still have theirs.
	f[3].Restart()
	f.ask(t, "explain", "--from", at(calm)).is(hostset.Fail, "gpu004", "gpu004 mlx5_0/1 no_answer")
	f[3:].ask(t, "explain", "--from", at(calm)).is(hostset.Unknown, "")
	f[3:].ask(t, "explain", "--from", at(calm), "--prometheus", m.URL()).is(hostset.Fail, "gpu004", "gpu004 mlx5_0/1 no_answer")
	contains(t, f.ask(t, "explain", "--from=-50d", "--to=-49d", "--prometheus", m.URL()).is(hostset.Unknown, "").output, "no series of it")
}
