package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/dashboards"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/monitor"
)

const simulatedHosts = 1000

// sample is one line of a real scrape, cut where it names a host.
type sample struct {
	before, after string
	host          int // of the small fleet that it was taken in, or -1
	value         float64
	counts        bool
}

var (
	fleetName = regexp.MustCompile(`host-(\d+)-of-fleet`)
	counting  = regexp.MustCompile(`^\w+_(total|count|sum|bucket)\b`)
)

// simulation serves one real host's scrape for each of many, with their names changed and their counters rising.
type simulation struct {
	samples []sample
	start   time.Time
}

func newSimulation(m rig.Metrics) *simulation {
	s := &simulation{start: time.Now()}
	for line := range strings.Lines(m.Text) {
		cut := strings.LastIndexByte(line, ' ')
		value, err := strconv.ParseFloat(strings.TrimSpace(line[cut+1:]), 64)
		if err != nil || line[0] == '#' {
			continue
		}
		one := sample{before: line[:cut+1], host: -1, value: value, counts: counting.MatchString(line)}
		if at := fleetName.FindStringSubmatchIndex(line); at != nil {
			one.before, one.after = line[:at[0]], line[at[1]:cut+1]
			one.host, _ = strconv.Atoi(line[at[2]:at[3]])
		}
		s.samples = append(s.samples, one)
	}
	return s
}

func (s *simulation) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	self, _ := strconv.Atoi(r.URL.Query().Get("host"))
	growth := 1 + float64(int(time.Since(s.start).Seconds()))
	var text []byte
	for _, one := range s.samples {
		if text = append(text, one.before...); one.host >= 0 {
			text = append(strconv.AppendInt(append(text, "gpu"...), int64((self+one.host*one.host*13)%simulatedHosts), 10), one.after...)
		}
		if one.counts {
			one.value *= growth
		}
		text = append(strconv.AppendFloat(text, one.value, 'g', -1, 64), '\n')
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4")
	_, _ = w.Write(text)
}

// rules has real Prometheus evaluate the shipped rules, at their shipped timings, over a healthy fleet.
func (b *bench) rules(ctx context.Context) (err error) {
	var scrape rig.Metrics
	if err := b.withFleet(ctx, func(fleet []daemon) (err error) { scrape, err = fleet[0].metrics(); return err }); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := &http.Server{Handler: newSimulation(scrape)}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	options := monitor.Options{Timings: dashboards.Shipped(), NoAlertmanager: true}
	for i := range simulatedHosts {
		options.Targets = append(options.Targets, monitor.Target{Address: listener.Addr().String(), Labels: map[string]string{"instance": fmt.Sprint("gpu", i), "__param_host": fmt.Sprint(i)}})
	}
	prometheus, err := monitor.Start(ctx, options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, prometheus.Close()) }()
	if err := pause(ctx, options.Timings.Window+3*options.Timings.Evaluation); err != nil { // every range is full by then
		return err
	}
	scraped, err := prometheus.Query(ctx, "sum(up)")
	if err != nil || len(scraped) != 1 || scraped[0].Value != simulatedHosts {
		return errors.Join(err, fmt.Errorf("not every host is scraped: %v", scraped))
	}
	own, err := rig.Read(prometheus.URL() + "/metrics")
	if err != nil {
		return err
	}
	fmt.Fprintf(b.out, "\n### The shipped rules, with %d simulated hosts\n%.0f series a host. Prometheus holds %.0f series in %.1f GB.\n\n| Group | Seconds |\n|---|---|\n",
		simulatedHosts, series(scrape), own.Sum("prometheus_tsdb_head_series"), own.Sum("process_resident_memory_bytes")/1e9)
	for _, group := range regexp.MustCompile(`(?m)^prometheus_rule_group_last_duration_seconds\{.*;(.*)"\} (.*)$`).FindAllStringSubmatch(own.Text, -1) {
		if seconds, _ := strconv.ParseFloat(group[2], 64); seconds > 0 {
			fmt.Fprintf(b.out, "| `%s` | %.2f |\n", group[1], seconds)
		}
	}
	return prometheus.CheckRules(ctx)
}
