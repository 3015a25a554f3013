package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/dashboards"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/monitor"
)

const (
	// warmUp lets Prometheus create the fleet's series, scraped and recorded, which takes far longer than adding to them.
	// The slowest groups read each other, and have written all theirs after two turns.
	warmUp = 8 * time.Minute
	// watched has room for the slowest group that is timed.
	watched = 5 * time.Minute
)

// rules has real Prometheus evaluate the shipped rules, at their shipped timings, over a fleet in which 1% of the ports become lossy.
func (b *bench) rules(ctx context.Context) (err error) {
	s, err := b.newSimulation(ctx)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := &http.Server{Handler: s}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	options := monitor.Options{Timings: dashboards.Shipped()}
	for i := range s.hosts {
		options.Targets = append(options.Targets,
			monitor.Target{Address: listener.Addr().String(), Labels: map[string]string{"instance": fmt.Sprint("gpu", i), "__param_host": fmt.Sprint(i)}})
	}
	prometheus, err := monitor.Start(ctx, options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, prometheus.Close()) }()
	if err := pause(ctx, warmUp); err != nil {
		return err
	}
	s.broken.Store(true)
	fmt.Fprintf(b.out, "\n### The shipped rules, with %d simulated hosts and the %s profile\n", s.hosts, b.profile)
	fmt.Fprintf(b.out, "A host has %d series when healthy, %d with a lossy port, and %d as its witness.\n",
		len(s.scrapes[healthy]), len(s.scrapes[faulty]), len(s.scrapes[witness]))
	return errors.Join(b.timeGroups(ctx, prometheus), b.countAlerts(ctx, prometheus, s.hosts), prometheus.CheckRules(ctx))
}

var groupName = regexp.MustCompile(`[^;]*$`)

func (b *bench) timeGroups(ctx context.Context, prometheus *monitor.Monitor) error {
	const duration, missed = "prometheus_rule_group_last_duration_seconds", "prometheus_rule_group_iterations_missed_total"
	first, err := rig.Read(prometheus.URL() + "/metrics")
	if err != nil {
		return err
	}
	last, took := first, map[string][]float64{}
	for end := time.Now().Add(watched); time.Now().Before(end); {
		if err := pause(ctx, 5*time.Second); err != nil {
			return err
		}
		if last, err = rig.Read(prometheus.URL() + "/metrics"); err != nil {
			return err
		}
		for _, group := range last.Labels(duration, "rule_group") {
			took[group] = append(took[group], last.Sum(duration, "rule_group="+group))
		}
	}
	fmt.Fprintf(b.out, "Prometheus holds %.0f series in %.1f GB.\n\n| Group | Median, s | Longest, s | Missed evaluations |\n|---|--:|--:|--:|\n",
		last.Sum("prometheus_tsdb_head_series"), last.Sum("process_resident_memory_bytes")/1e9)
	for _, group := range last.Labels(duration, "rule_group") {
		times := slices.Compact(slices.Sorted(slices.Values(took[group])))
		if times = slices.DeleteFunc(times, func(seconds float64) bool { return seconds == 0 }); len(times) > 0 {
			fmt.Fprintf(b.out, "| `%s` | %.2f | %.2f | %.0f |\n", groupName.FindString(group), times[len(times)/2], times[len(times)-1],
				last.Sum(missed, "rule_group="+group)-first.Sum(missed, "rule_group="+group))
		}
	}
	if n := last.Sum(missed) - first.Sum(missed); n > 0 {
		return fmt.Errorf("%.0f evaluations were missed", n)
	}
	return nil
}

func (b *bench) countAlerts(ctx context.Context, prometheus *monitor.Monitor, hosts int) error {
	alerts, err := prometheus.Query(ctx, `ALERTS{alertstate="firing"}`)
	if err != nil {
		return err
	}
	want := map[string]bool{}
	for host := range hosts {
		if part, _ := roleOf(host); part == faulty {
			want[fmt.Sprint("FabricPortLoss gpu", host, " mlx5_0")] = true
		}
	}
	right, others := 0, map[string]int{}
	for _, a := range alerts {
		if want[fmt.Sprint(a.Metric["alertname"], " ", a.Metric["peer"], " ", a.Metric["device"])] {
			right++
		} else {
			others[string(a.Metric["alertname"])]++
		}
	}
	scraped, err := prometheus.Query(ctx, "avg(avg_over_time(up[4m]))")
	fmt.Fprintf(b.out, "\n%d of the %d lossy ports alert. Other alerts: %v. Share of scrapes that worked: %v\n", right, len(want), others, scraped)
	if right != len(want) || len(others) > 0 {
		err = errors.Join(err, errors.New("the alerts are not exactly those of the lossy ports"))
	}
	return err
}
