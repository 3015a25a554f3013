// Package soak_test runs mixed sessions under random faults, and wants the daemons to end as they began.
// Without flags it is short, for every test run. "make soak" runs it in full.
package soak_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

var seed = flag.Uint64("seed", 1, "chooses the sessions and the faults; 0 draws one")

var chosenSeed = sync.OnceValue(func() uint64 { return cmp.Or(*seed, rand.Uint64N(1<<32)+1) })

// node is a daemon, as the test reaches it and as its peers do.
type node struct{ name, url, target string }

// errand is one probe.
type errand struct {
	from, to *node
	query    string
}

func (e errand) String() string {
	return fmt.Sprintf("%s from %s to %s", e.query, e.from.name, e.to.name)
}

// fault is something that goes wrong for up to longest. Only one of the fabric may be reported as such.
type fault struct {
	name    string
	fabric  bool
	longest time.Duration
	apply   func() (mend func())
}

type soak struct {
	t *testing.T
	// stayers run from the start to the end, and are looked at for leaks.
	stayers []*node
	// mortal is the one that is killed. It may be nil.
	mortal *node
	// watcher is the fleet command, which is looked at for leaks too. It may be nil.
	watcher *node
	// command runs during each round, and the fault comes within commandTime of its start. It may be nil.
	command     *command
	commandTime time.Duration
	// A daemon remembers a fault of the fabric, and the command reports it later. So such faults wait until hostsOnlyUntil,
	// and from the first of them on, fabricBroken excuses a command that fails.
	hostsOnlyUntil time.Time
	fabricBroken   bool
	// errands are drawn from. checks must all pass after each round.
	errands, checks []errand
	faults          []fault
	workers, batch  int
	timeout         time.Duration
	// objects describes the RDMA objects that exist.
	objects func() string
	// memory says that the resident size is the program's own, and not a sanitizer's.
	memory bool

	mu       sync.Mutex
	sessions int
	outcomes map[string]int
}

// verbsQueries lists every test over every kind of queue pair.
func verbsQueries() (queries []string) {
	for _, test := range spec.Tests() {
		for _, transport := range test.Transports() {
			if transport.IsVerbs() && test != spec.Ping {
				queries = append(queries, fmt.Sprintf("test=%s&transport=%s", test, transport))
			}
		}
	}
	return append(queries, "test=send_lat&events=true", "test=send_bw&qps=3&srq=true&size=4096", "test=write_bw&transport=uc&bidirectional=true&size=1000",
		"test=send_bw&bidirectional=true&size=24", "test=write_bw&qps=2&post_list=4&cq_moderation=4&size=1", "test=write_lat&size=5000")
}

// between returns each query in both directions, with and without verify.
func between(a, b *node, queries ...string) (errands []errand) {
	for _, query := range queries {
		errands = append(errands, errand{a, b, query}, errand{b, a, query + "&verify=true"})
	}
	return errands
}

func reload(t *testing.T, n *node) {
	response, err := http.Post(n.url+"/-/reload", "", nil)
	if err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusOK {
		t.Errorf("reloading %s: %v", n.name, err)
	}
}

var reasonIn = regexp.MustCompile(`probe_failure_info\{reason="(\w+)"`)

// probe returns "pass", a reason, or "cut" where the daemon that was asked gave no verdict.
func (s *soak) probe(e errand, timeout time.Duration) (outcome, text string) {
	status, body, err := rig.Fetch(fmt.Sprintf("%s/probe?debug=true&target=%s&timeout=%s&%s", e.from.url, e.to.target, timeout, e.query))
	switch found := reasonIn.FindStringSubmatch(body); {
	case status == http.StatusOK && found != nil:
		return found[1], body
	case status == http.StatusOK && strings.Contains(body, "probe_success 1"):
		return "pass", body
	}
	return "cut", fmt.Sprint(status, err, body)
}

// round runs a batch, and brings the fault on in its midst.
func (s *soak) round(random *rand.Rand, f fault) {
	queue := make(chan errand, s.batch)
	for range s.batch {
		e := s.errands[random.IntN(len(s.errands))]
		e.query += fmt.Sprint("&iterations=", 1+random.IntN(20))
		queue <- e
	}
	close(queue)
	onset, lasts := 1+random.IntN(s.batch/2), time.Duration(random.Int64N(int64(f.longest)+1))
	started := make(chan struct{}, s.batch)
	var workers sync.WaitGroup
	defer workers.Wait()
	for range s.workers {
		workers.Go(func() {
			for e := range queue {
				started <- struct{}{}
				outcome, text := s.probe(e, s.timeout)
				s.mu.Lock()
				if s.outcomes[outcome]++; strings.Contains(text, `phase="teardown"`) {
					s.sessions++
				}
				s.mu.Unlock()
				if (spec.Reason(outcome).FabricFault() && !f.fabric) || outcome == string(spec.Version) || (outcome == "cut" && slices.Contains(s.stayers, e.from)) {
					s.t.Errorf("with the fault %q, %s gave %s:\n%s", f.name, e, outcome, text)
				}
			}
		})
	}
	if s.command != nil {
		workers.Go(func() { s.runCommand(*s.command, f) })
	}
	for range onset {
		<-started
	}
	if s.command != nil {
		time.Sleep(time.Duration(random.Int64N(int64(s.commandTime))))
	}
	mend := f.apply()
	time.Sleep(lasts)
	mend()
}

// awaitRecovery waits until all checks pass, and the fleet command finds the fabric healthy.
func (s *soak) awaitRecovery(after string) {
	for _, e := range s.checks {
		e.query += "&iterations=2"
		rig.Eventually(s.t, func() (bool, string) {
			outcome, text := s.probe(e, 10*s.timeout/3)
			return outcome == "pass", fmt.Sprintf("after %s, %s gives:\n%s", after, e, text)
		})
	}
	if s.watcher != nil {
		s.awaitHealthyFleet(after)
	}
}

func (s *soak) runFor(d time.Duration) {
	until := time.Now().Add(d)
	if s.command != nil {
		s.hostsOnlyUntil = time.Now().Add(d / 2)
	}
	s.run(func(int) bool { return time.Now().After(until) })
}

// run goes through the faults, in a new order each time, until done says so after one of them.
func (s *soak) run(done func(rounds int) bool) {
	fmt.Printf("%s: seed %d\n", s.t.Name(), chosenSeed()) // at once, for a run that never ends
	random := rand.New(rand.NewPCG(chosenSeed(), 0))
	s.outcomes = map[string]int{}
	s.awaitRecovery("the start")
	s.round(random, fault{name: "none", apply: func() func() { return func() {} }})
	before, start, rounds := s.settle(nil), time.Now(), 0
	for deck := []int{}; !done(rounds) && !s.t.Failed(); rounds, deck = rounds+1, deck[1:] {
		if len(deck) == 0 {
			deck = random.Perm(len(s.faults))
			if time.Now().Before(s.hostsOnlyUntil) {
				deck = slices.DeleteFunc(deck, func(i int) bool { return s.faults[i].fabric })
			}
		}
		f := s.faults[deck[0]]
		s.fabricBroken = s.fabricBroken || f.fabric
		s.round(random, f)
		s.awaitRecovery(f.name)
	}
	s.t.Logf("%d sessions and %d faults in %s", s.sessions, rounds, time.Since(start).Round(time.Second))
	for _, outcome := range slices.Sorted(maps.Keys(s.outcomes)) {
		s.t.Logf("%7d %s", s.outcomes[outcome], outcome)
	}
	s.t.Logf("before:\n%s", before)
	start = time.Now()
	after := s.settle(before)
	s.t.Logf("%s after the end:\n%s", time.Since(start).Round(time.Second), after)
}
