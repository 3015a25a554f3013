package hardening_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

// step is a moment of a session: before a call reaches the responder, or some time after its reply.
type step struct {
	name, method string
	replied      bool
	later        time.Duration
}

var steps = []step{
	{"describing", http.MethodGet, false, 0},
	{"opening", http.MethodPut, false, 0},
	{"ready", http.MethodPut, true, 0},
	{"testing", http.MethodPut, true, 30 * time.Millisecond},
	{"closing", http.MethodDelete, false, 0},
}

const (
	stepTimeout = 8 * time.Second
	lease       = stepTimeout + 2*time.Second
)

// strike runs start against a relay to target, and calls harm at the step while the relay holds the call.
func (s step) strike(t *testing.T, target string, start func(relay string), harm func()) {
	t.Helper()
	reached, harmed := make(chan struct{}), make(chan struct{})
	defer close(harmed)
	reach := sync.OnceFunc(func() { close(reached) })
	at := func(replied bool) func(*http.Request) {
		return func(r *http.Request) {
			if r.Method == s.method && replied == s.replied {
				if reach(); s.later == 0 {
					<-harmed
				}
			} else if r.Method == http.MethodDelete {
				<-harmed // a slow machine must not let the session end first
			}
		}
	}
	start(between(t, target, at(false), func(r *http.Response) { at(true)(r.Request) }))
	select {
	case <-reached:
	case <-time.After(rig.Patience):
		t.Fatalf("the session did not get as far as %s", s.name)
	}
	time.Sleep(s.later)
	harm()
}

func TestEitherEndIsKilledFrozenOrRestartedAtEachStep(t *testing.T) {
	t.Parallel()
	var all sync.WaitGroup // they mostly wait for timeouts
	for _, transport := range []string{"rc&events=true", "uc&events=true", "ud&events=true", "tcp", "ofi&provider=tcp"} {
		all.Go(func() { t.Run(transport, func(t *testing.T) { eachStep(t, transport) }) })
	}
	all.Wait()
}

// eachStep has one daemon outlive a peer for each case, in both roles.
func eachStep(t *testing.T, options string) {
	transport, _, _ := strings.Cut(options, "&")
	query := "test=send_lat&transport=" + options
	h := hosts(t, 2)
	env, others := h[0].Env(), h[1].Env()
	if transport == "ofi" {
		env, others = nil, nil // libfabric links to the system's verbs
	}
	survivor := rig.Serve(t, env, "survivor", "", roomy)
	pass(t, survivor, survivor.Address, query)
	long := fmt.Sprint(query, "&duration=100ms&timeout=", stepTimeout)

	var probes sync.WaitGroup
	defer probes.Wait()
	frozenPeers, frozenCommands := map[string]*rig.Daemon{}, map[string]*rig.Process{}
	var restarted []*rig.Daemon
	for _, s := range steps {
		for _, harm := range []string{"killed", "frozen", "restarted"} {
			name, peer := harm+" while "+s.name, rig.Serve(t, others, "peer", "", roomy)
			// A process that is frozen while it joins the stand-in's fabric would keep all others from joining.
			_, _, err := rig.Fetch(peer.URL("/peer/v1/host"))
			must(t, err)
			s.strike(t, peer.Address, func(relay string) {
				probes.Go(func() {
					_, body, err := rig.Fetch(probeURL(survivor, relay, long+"&debug=true"))
					// Where the round trips were over before the harm, their figures stand.
					mayPass := s.replied && s.later > 0 || s.method == http.MethodDelete || harm == "restarted" && !s.replied
					if !strings.Contains(body, "probe_fabric_fault 0") || !strings.Contains(body, `transport="`+transport+`"`) ||
						(!mayPass && !strings.Contains(body, `reason="agent_unreachable"`)) {
						t.Errorf("with the responder %s: %v\n%s", name, err, body)
					}
				})
			}, func() {
				if harm == "frozen" {
					signalAll(t, peer.Process, syscall.SIGSTOP)
					frozenPeers[name] = peer
				} else if peer.Kill(); harm == "restarted" {
					restarted = append(restarted, rig.Serve(t, others, "peer", peer.Address, roomy))
				}
			})
			if harm == "restarted" {
				continue // to a responder, that is an initiator that was killed
			}
			var p *rig.Process
			s.strike(t, survivor.Address, func(relay string) { p = command(t, others, roomy, relay, long) }, func() {
				if harm == "killed" {
					p.Kill()
				} else {
					signalAll(t, p, syscall.SIGSTOP)
					frozenCommands[name] = p
				}
			})
		}
	}
	last := time.Now()
	probes.Wait()
	awaitValue(t, survivor, 0, sessions)
	rig.Within(t, "the seconds until all was freed", time.Since(last).Seconds(), 0, 2*lease.Seconds())
	m, live := rig.Scrape(t, survivor.URL("/metrics")), h[0].Live()
	live.Contexts = 0
	rig.Equal(t, "the verbs objects", live, standin.Counts{})
	for _, name := range []string{"pollers", "session_memory_bytes", "overdue_workers"} {
		rig.Equal(t, name+" being 0", m.Is(0, "fabric_exporter_"+name), true)
	}

	rig.Eventually(t, func() (bool, string) {
		helpers := children(t, survivor.Process)
		return len(helpers) == 0, fmt.Sprint("the processes ", helpers, " are left")
	})

	for name, p := range frozenCommands {
		if signalAll(t, p, syscall.SIGCONT); result(t, p).Reason.FabricFault() {
			t.Errorf("an initiator that was %s gave %s", name, p.Output())
		}
	}
	for _, peer := range frozenPeers {
		signalAll(t, peer.Process, syscall.SIGCONT)
		pass(t, survivor, peer.Address, query)
	}
	pass(t, survivor, restarted[0].Address, query)
	pass(t, restarted[0], survivor.Address, query)
}

// signalAll includes libfabric's helper, which would go on with the test beside a frozen daemon.
func signalAll(t *testing.T, p *rig.Process, signal syscall.Signal) {
	p.Signal(signal)
	for _, pid := range children(t, p) {
		_ = syscall.Kill(pid, signal) // it may have ended
	}
}

// children lists the processes that p has started.
func children(t *testing.T, p *rig.Process) (pids []int) {
	all, err := filepath.Glob("/proc/[0-9]*/status")
	must(t, err)
	for _, path := range all {
		if status, _ := os.ReadFile(path); strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", p.PID())) {
			pid, err := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			must(t, err)
			pids = append(pids, pid)
		}
	}
	return pids
}

// A removal waits for the device to be closed, so that must not wait for a call of the other end.
func TestARemovedDeviceIsLetGoAtEachStep(t *testing.T) {
	t.Parallel()
	for _, s := range steps {
		t.Run(s.name, func(t *testing.T) {
			h := hosts(t, 2)
			a, b := serve(t, h[0], roomy), serve(t, h[1], roomy)
			query := "test=send_lat&events=true&timeout=35s&debug=true&iterations=3"
			if s.later > 0 {
				query = "test=send_lat&events=true&timeout=35s&debug=true&duration=25s"
			}
			var replied <-chan string
			s.strike(t, b.Address, func(relay string) { replied = fetchLater(probeURL(a, relay, query)) }, func() {
				start := time.Now()
				for _, host := range h {
					host.Device("mlx5_0").Remove()
					rig.AwaitReleased(t, host)
				}
				rig.Within(t, "the seconds until both let go", time.Since(start).Seconds(), 0, 20)
			})
			if body := <-replied; !strings.Contains(body, `reason="no_device"`) && (s.method != http.MethodDelete || !strings.Contains(body, "probe_success 1")) {
				t.Error(body)
			}
		})
	}
}

// A removal must not wait out the timeout of a ping's call, which would end as agent_unreachable.
func TestARemovedDeviceEndsAPingsCall(t *testing.T) {
	t.Parallel()
	h := hosts(t, 2)
	a, b := serve(t, h[0], roomy), serve(t, h[1], roomy)
	var replied <-chan string
	step{name: "opening", method: http.MethodPut}.strike(t, b.Address, func(relay string) { replied = fetchLater(probeURL(a, relay, "test=ping&timeout=50s&debug=true")) }, func() {
		h[0].Device("mlx5_0").Remove()
		rig.AwaitReleased(t, h[0])
	})
	if body := <-replied; !strings.Contains(body, `reason="no_device"`) {
		t.Error(body)
	}
}
