package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/sysfs/sysfstest"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

const rackSize = 32

// role is what a simulated host has to say once the faults have begun.
type role int

const (
	healthy role = iota
	faulty       // its first port loses 5%
	witness      // it probes such a port
)

// roleOf makes 2 hosts of 25 faulty, which with 8 ports each is 1% of the ports. The 8 hosts after each are its witnesses.
func roleOf(host int) (r role, faultyHost int) {
	faultyHost = host - host%25 + 12*min(host%25/12, 1)
	switch {
	case host == faultyHost:
		return faulty, host
	case host-faultyHost <= fanout:
		return witness, faultyHost
	}
	return healthy, faultyHost
}

// sample is one line of a real scrape, cut wherever it names a host or a rack.
type sample struct {
	parts  []string
	names  []name
	value  float64
	counts bool
}

// name is a host of the small fleet in which a scrape was taken, or that host's rack.
type name struct {
	host int
	rack bool
}

var (
	fleetName = regexp.MustCompile(`(host|rack)-(\d+)-of-fleet`)
	// Errors and losses stand still, or every port would be at fault.
	counting = regexp.MustCompile(`^(\w+_(count|sum|bucket)|fabric_(probe_runs|probe_pings|port_pings|port_\w+_(bytes|packets)|port_\w+_frames)_total)\b`)
)

func samplesOf(text string) (samples []sample) {
	for line := range strings.Lines(text) {
		cut := strings.LastIndexByte(line, ' ')
		value, err := strconv.ParseFloat(strings.TrimSpace(line[cut+1:]), 64)
		if err != nil || line[0] == '#' {
			continue
		}
		one := sample{parts: fleetName.Split(line[:cut+1], -1), value: value, counts: counting.MatchString(line)}
		for _, match := range fleetName.FindAllStringSubmatch(line, -1) {
			n := name{rack: match[1] == "rack"}
			n.host, _ = strconv.Atoi(match[2])
			one.names = append(one.names, n)
		}
		samples = append(samples, one)
	}
	return samples
}

// simulation serves real hosts' scrapes for each of many, with their names changed and their counters rising.
// In each scrape host 0 is the faulty one, and host 1 its witness.
type simulation struct {
	hosts   int
	scrapes map[role][]sample
	start   time.Time
	broken  atomic.Bool
}

func (s *simulation) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	self, _ := strconv.Atoi(r.URL.Query().Get("host"))
	part, faultyHost := roleOf(self)
	if !s.broken.Load() {
		part = healthy
	}
	rename := func(host int) int {
		switch {
		case part == witness && host == 0:
			return faultyHost
		case part == witness && host == 1, host == 0:
			return self
		}
		return (self + host*host*13) % s.hosts
	}
	elapsed := float64(int(time.Since(s.start).Seconds()))
	text := make([]byte, 0, 160*len(s.scrapes[part]))
	for _, one := range s.scrapes[part] {
		for i, n := range one.names {
			text = append(text, one.parts[i]...)
			if n.rack {
				text = strconv.AppendInt(append(text, 'r'), int64(rename(n.host)/rackSize), 10)
			} else {
				text = strconv.AppendInt(append(text, "gpu"...), int64(rename(n.host)), 10)
			}
		}
		if one.counts {
			one.value = 100 * elapsed
		}
		text = append(strconv.AppendFloat(append(text, one.parts[len(one.names)]...), one.value, 'g', -1, 64), '\n')
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4")
	_, _ = w.Write(text)
}

// pauses gives the series of mlx5 with PFC on every priority. The stand-in answers no ethtool call.
func pauses(profile string) string {
	var text strings.Builder
	for n := range railCount {
		add := func(name, labels string) {
			fmt.Fprintf(&text, "fabric_port_%s_total{device=\"mlx5_%d\",port=\"1\"%s} 0\n", name, n, labels)
		}
		add("all_pause_frames", "")
		add("all_paused_seconds", "")
		add("pause_storm_errors", `,direction="transmit"`)
		if profile == "lean" {
			continue
		}
		add("pause_storm_warnings", `,direction="transmit"`)
		for _, direction := range []string{`,direction="receive"`, `,direction="transmit"`} {
			for _, name := range []string{"pause_frames", "paused_seconds", "netdev_discards"} {
				add(name, direction)
			}
			for priority := range 8 {
				add("pfc_frames", fmt.Sprintf(`%s,priority="%d"`, direction, priority))
				add("pfc_paused_seconds", fmt.Sprintf(`%s,priority="%d"`, direction, priority))
				if strings.Contains(direction, "receive") {
					add("priority_discards", fmt.Sprintf(`%s,priority="%d"`, direction, priority))
				}
			}
		}
	}
	return text.String()
}

// giveCounters writes the counter files of a ConnectX-7 on RoCE.
func giveCounters(host *standin.Host) error {
	counters := sysfstest.ConnectX7Counters()
	counters["hw_counters"] += " np_cnp_sent np_ecn_marked_roce_packets rp_cnp_handled rp_cnp_ignored"
	for n := range railCount {
		for folder, names := range counters {
			dir := filepath.Join(host.Sysfs(), "class/infiniband", fmt.Sprint("mlx5_", n), "ports/1", folder)
			if err := os.MkdirAll(dir, 0o700); err != nil {
				return err
			}
			for name := range strings.FieldsSeq(names) {
				if err := os.WriteFile(filepath.Join(dir, name), []byte("0\n"), 0o600); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// newSimulation runs a small real fleet, in two racks, and takes a scrape for each role.
func (b *bench) newSimulation(ctx context.Context) (*simulation, error) {
	s := &simulation{hosts: b.fleetSize, scrapes: map[role][]sample{}, start: time.Now()}
	take := func(r role, d daemon, sign string) error {
		return await(ctx, sign, func() (bool, error) {
			m, err := rig.Read("http://" + d.address + "/metrics?profile=" + b.profile)
			// Each host's rack is renamed with it.
			text := regexp.MustCompile(`(host_rack="rack-)\d(-of-fleet",peer="host-(\d))`).ReplaceAllString(m.Text, "${1}${3}${2}")
			s.scrapes[r] = samplesOf(text + pauses(b.profile))
			return strings.Contains(m.Text, sign), err
		})
	}
	err := b.withFleet(ctx, func(fleet []daemon) error {
		for _, d := range fleet {
			if err := giveCounters(d.host); err != nil {
				return err
			}
		}
		if err := take(healthy, fleet[0], "fabric_port_physical_errors_total"); err != nil {
			return err
		}
		fleet[0].host.Port().SetFaults(standin.In, standin.Faults{DropShare: 0.05})
		if err := pause(ctx, 20*time.Second); err != nil { // for each of its pairs to fail
			return err
		}
		if err := take(faulty, fleet[0], "fabric_alarm_port_fault"); err != nil {
			return err
		}
		return take(witness, fleet[1], "fabric_alarm_peer_port_fault")
	})
	return s, err
}
