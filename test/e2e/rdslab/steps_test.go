//go:build lab

package rdslab_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/lab"
	"github.com/fabric-exporter/fabric_exporter/test/product"
)

// sessionSteps are in the relay's order. The test that is under way starts last, so that it still is at the harm.
var sessionSteps = []struct {
	name, work string
	last       bool
}{
	{"describing", "iterations=3", false},
	{"opening", "iterations=3", false},
	{"ready", "iterations=3", false},
	{"testing", "duration=3s", true},
	{"closing", "iterations=3", false},
}

const stepProbe = "/probe?transport=rds&test=send_lat&debug=true&target="

// stepper is a guest with a daemon of this test's own, on the second port.
type stepper struct {
	*lab.Guest
	daemon *lab.Process
}

func (s *stepper) start(t *testing.T) {
	t.Helper()
	s.daemon = s.MustStart(t, fmt.Sprint("exec fabric_exporter --web.listen-address :", lab.SecondPort))
	rig.Eventually(t, func() (bool, string) {
		status, _, _ := rig.Fetch(s.SecondURL() + "/peer/v1/host")
		return status == http.StatusOK, s.daemon.Output()
	})
}

func (s *stepper) reaches(t *testing.T, to *stepper) {
	t.Helper()
	_, body, err := rig.Fetch(fmt.Sprint(s.SecondURL(), stepProbe, to.Name(), ":", lab.SecondPort, "&iterations=3&timeout=60s"))
	if !strings.Contains(body, "\nprobe_success 1") {
		t.Fatalf("from %s: %v\n%s", s.Name(), err, body)
	}
}

func signal(t *testing.T, p *lab.Process, s syscall.Signal) {
	t.Helper()
	if err := p.Signal(t.Context(), s); err != nil {
		t.Fatal(err)
	}
}

// eachStep holds a session at every step, in both directions at once, and harms one end: one harm then serves ten cases.
func eachStep(t *testing.T, l *lab.Lab) {
	l.MustPut(t, product.MustBuild(t, product.Options{Package: "./test/e2e/rdslab/relay"}))
	survivor, victim := &stepper{Guest: l.Guest("a")}, &stepper{Guest: l.Guest("b")}
	peerOf := map[*stepper]*stepper{survivor: victim, victim: survivor}
	passBothWays := func() {
		survivor.reaches(t, victim)
		victim.reaches(t, survivor)
	}
	survivor.start(t)
	victim.start(t)
	passBothWays()
	idle := rig.Scrape(t, survivor.SecondURL()+"/metrics")

	var probes sync.WaitGroup
	defer probes.Wait()
	var allRelays []*lab.Process
	for round, harm := range []string{"killed", "restarted", "frozen"} {
		first, relays := 20000+10*round, map[*stepper]*lab.Process{}
		for s := range peerOf {
			relays[s] = s.MustStart(t, fmt.Sprintf("exec relay %s:%d {%d..%d}", s.Addr(0), lab.SecondPort, first, first+len(sessionSteps)-1))
			allRelays = append(allRelays, relays[s])
		}
		await := func(line string) {
			for _, relay := range relays {
				rig.Eventually(t, func() (bool, string) {
					return strings.Contains(relay.Output(), line), harm + ": no " + line + " in " + relay.Output()
				})
			}
		}
		await("listening")
		for _, last := range []bool{false, true} {
			for i, step := range sessionSteps {
				if step.last != last {
					continue
				}
				for from, to := range peerOf {
					probes.Go(func() {
						_, body, err := rig.Fetch(fmt.Sprint(from.SecondURL(), stepProbe, to.Name(), ":", first+i, "&timeout=10s&", step.work))
						if (from == survivor || harm == "frozen") && !strings.Contains(body, "probe_fabric_fault 0") {
							t.Errorf("from %s, with %s %s while %s: %v\n%s", from.Name(), victim.Name(), harm, step.name, err, body)
						}
					})
				}
				await(fmt.Sprint("reached ", first+i))
			}
		}

		if harm == "frozen" {
			signal(t, victim.daemon, syscall.SIGSTOP)
		} else {
			signal(t, victim.daemon, syscall.SIGKILL)
			_ = victim.daemon.Wait(t.Context()) // its exit code is the signal's
		}
		if harm == "restarted" {
			victim.start(t)
		}
		for _, relay := range relays {
			signal(t, relay, syscall.SIGUSR1)
		}
		if harm == "killed" {
			victim.start(t)
		}
	}

	rig.Await(t, survivor.SecondURL()+"/metrics", "the leases to end", func(m rig.Metrics) bool {
		return m.Is(0, "fabric_exporter_active_sessions") && m.Is(0, "fabric_exporter_session_memory_bytes") && m.Is(0, "fabric_exporter_overdue_workers")
	})
	signal(t, victim.daemon, syscall.SIGCONT)
	probes.Wait()
	passBothWays()
	for _, relay := range allRelays {
		if err := relay.Stop(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	rig.Await(t, survivor.SecondURL()+"/metrics", "the sockets and workers to go", func(m rig.Metrics) bool {
		return m.Sum("process_open_fds") <= idle.Sum("process_open_fds") && m.Sum("go_goroutines") <= idle.Sum("go_goroutines")+scrapeGoroutines
	})
}

// scrapeGoroutines is by how many one scrape can differ from the next.
const scrapeGoroutines = 4
