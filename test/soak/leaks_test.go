package soak_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

const mib = 1 << 20

// gauges are what a daemon may gain. Go keeps the threads and some of the memory of its busiest moment.
var gauges = []struct {
	metric, word string
	unit, slack  float64
}{
	{"process_open_fds", "descriptors", 1, 0},
	{"go_goroutines", "goroutines", 1, 2}, // those of the scrape that counts them vary by that much
	{"go_threads", "threads", 1, 16},
	{"go_memstats_next_gc_bytes", "MiB heap goal", mib, 8},
	{resident, "MiB resident", mib, 24},
}

const resident = "process_resident_memory_bytes"

type holdings struct {
	objects string
	nodes   []*node
	metrics []rig.Metrics
}

func (h *holdings) String() string {
	var text strings.Builder
	for i, m := range h.metrics {
		fmt.Fprintf(&text, "%s:", h.nodes[i].name)
		for _, g := range gauges {
			fmt.Fprintf(&text, "  %.0f %s", m.Sum(g.metric)/g.unit, g.word)
		}
		text.WriteByte('\n')
	}
	return text.String() + h.objects
}

// quiet is longer than libfabric's helper stays.
const quiet = 2500 * time.Millisecond

// settle waits until the daemons are idle and hold no more than before, if that is given.
func (s *soak) settle(before *holdings) (now *holdings) {
	watched := present(append(slices.Clone(s.stayers), s.watcher))
	time.Sleep(quiet)
	rig.Eventually(s.t, func() (bool, string) {
		for _, n := range present(append(slices.Clone(watched), s.mortal)) {
			reload(s.t, n) // which closes the connections that are kept alive
		}
		time.Sleep(quiet / 10)
		now = &holdings{objects: s.objects(), nodes: watched}
		ok := before == nil || now.objects == before.objects
		for i, n := range watched {
			m := rig.Scrape(s.t, n.url+"/metrics")
			now.metrics = append(now.metrics, m)
			for _, name := range []string{"active_sessions", "pollers", "session_memory_bytes", "overdue_workers"} {
				ok = ok && (n == s.watcher || m.Is(0, "fabric_exporter_"+name))
			}
			for _, g := range gauges {
				if len(m.Values(g.metric)) == 0 {
					s.t.Fatalf("%s has no %s", n.name, g.metric)
				}
				if before != nil && (s.memory || g.metric != resident) {
					ok = ok && m.Sum(g.metric) <= before.metrics[i].Sum(g.metric)+g.slack*g.unit
				}
			}
		}
		return ok, fmt.Sprintf("they held\n%v\nand hold\n%v", before, now)
	})
	return now
}

func present(nodes []*node) []*node {
	return slices.DeleteFunc(nodes, func(n *node) bool { return n == nil })
}
