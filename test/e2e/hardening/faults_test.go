package hardening_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

func TestThePauseFileEndsAHeavyTestThatIsRunning(t *testing.T) {
	t.Parallel()
	h, dir := hosts(t, 2), t.TempDir()
	config := func(side spec.Side) string {
		return fmt.Sprintf("limits: {bandwidth_duty: 1, bandwidth_burst: 1h, pause_file: %q}", filepath.Join(dir, string(side)))
	}
	b := serve(t, h[1], config(spec.SidePeer))
	for _, query := range []string{"test=write_bw&qp_timeout=10", "test=send_bw&transport=tcp"} {
		for _, side := range []spec.Side{spec.SideLocal, spec.SidePeer} {
			p := command(t, h[0].Env(), config(spec.SideLocal), b.Address, query+"&duration=30s")
			awaitValue(t, b, 1, sessions)
			pause := rig.WriteFile(t, filepath.Join(dir, string(side)), "")
			r := result(t, p)
			r.Failed(t, spec.Paused, side, pause)
			rig.Within(t, "the seconds that it ran", r.Duration, 0, 15)
			rig.Equal(t, "the bandwidth", r.Bandwidth, 0)
			awaitValue(t, b, 0, sessions)
			must(t, os.Remove(pause))
		}
	}
}

// The process runs for a moment twice a second, which is too often to count as stopped.
func TestAStarvedEndIsNoFaultOfTheFabric(t *testing.T) {
	t.Parallel()
	h := hosts(t, 2)
	a, b := serve(t, h[0], roomy), serve(t, h[1], roomy)
	for _, starved := range []*rig.Daemon{a, b} {
		replied := fetchLater(probeURL(a, b.Address, "transport=tcp&test=send_bw&duration=2s&timeout=2.6s&debug=true"))
		rig.Eventually(t, func() (bool, string) {
			return len(replied) > 0 || rig.Scrape(t, b.URL("/metrics")).Is(1, sessions), "no session"
		})
		for len(replied) == 0 {
			starved.Signal(syscall.SIGSTOP)
			time.Sleep(450 * time.Millisecond)
			starved.Signal(syscall.SIGCONT)
			time.Sleep(2 * time.Millisecond)
		}
		if body := <-replied; !strings.Contains(body, "probe_fabric_fault 0") {
			t.Error(body)
		}
	}
}

// Every limit is tried, so that each descriptor of a session is once the first that cannot be had.
func TestADescriptorLimitIsResources(t *testing.T) {
	t.Parallel()
	h := hosts(t, 2)
	a, b := serve(t, h[0], roomy), serve(t, h[1], roomy)
	for _, query := range []string{"transport=tcp", "test=send_lat&events=true", "test=ping"} {
		for _, limited := range []*rig.Daemon{a, b} {
			pass(t, a, b.Address, query)
			var was unix.Rlimit
			must(t, unix.Prlimit(limited.PID(), unix.RLIMIT_NOFILE, nil, &was))
			// The probing daemon needs one for the scrape itself.
			first := map[*rig.Daemon]int{a: 1, b: 0}[limited]
			refused := 0
			for spare := first; ; spare++ {
				must(t, unix.Prlimit(limited.PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limitLeaving(limited.PID(), spare), Max: was.Max}, nil))
				_, body, err := rig.Fetch(probeURL(a, b.Address, query+"&iterations=3&timeout=30s&debug=true"))
				if strings.Contains(body, "probe_success 1") {
					break
				}
				if refused++; !strings.Contains(body, `reason="resources"`) || spare > 20 {
					t.Fatalf("%s with %d descriptors to spare: %v\n%s", query, spare, err, body)
				}
			}
			must(t, unix.Prlimit(limited.PID(), unix.RLIMIT_NOFILE, &was, nil))
			if refused == 0 && query == "transport=tcp" {
				t.Errorf("%s met no limit", query)
			}
			awaitValue(t, b, 0, sessions)
		}
	}
}

// limitLeaving returns the limit below which a process has that many free descriptors.
func limitLeaving(pid, spare int) (limit uint64) {
	for ; ; limit++ {
		if _, err := os.Lstat(fmt.Sprintf("/proc/%d/fd/%d", pid, limit)); err != nil {
			if spare--; spare < 0 {
				return limit
			}
		}
	}
}

func TestAChangedAddressIsFollowed(t *testing.T) {
	t.Parallel()
	h := hosts(t, 2)
	b := serve(t, h[1], roomy)
	a := serve(t, h[0], roomy+fmt.Sprintf("peers: {static: [%s]}\nmodules: {ping: {test: ping, interval: 10ms}}", b.Address))
	for i, host := range h {
		awaitValue(t, a, 1, "fabric_probe_success")
		address := fmt.Sprint("198.18.1.", 100+i)
		host.Port().Update(func(p *standin.Port) { p.GIDs = map[int]standin.GID{5: standin.V2(address + "/24")} })
		rig.Eventually(t, func() (bool, string) {
			r := result(t, command(t, h[0].Env(), roomy, b.Address, "iterations=3"))
			return r.Success && strings.Contains(r.Line, address), r.Line
		})
		const pings = "fabric_probe_pings_total"
		before := rig.Scrape(t, a.URL("/metrics")).Sum(pings)
		m := rig.Await(t, a.URL("/metrics"), "pings", func(m rig.Metrics) bool { return m.Sum(pings) > before+100 })
		rig.Equal(t, "the pings lost", m.Sum("fabric_probe_pings_lost_total"), 0)
	}
}

// Without the kernel's connection manager the verbs provider gets no further than listing the devices.
func TestLibfabricIsNotShownAnExcludedDevice(t *testing.T) {
	t.Parallel()
	h := hosts(t, 2)
	b := serve(t, h[1], roomy)
	r := result(t, command(t, h[0].PreloadEnv(), "exclude_devices: ['mlx5_*']", b.Address, "transport=ofi&timeout=60s"))
	r.Failed(t, spec.NoDevice, spec.SideLocal, "not shown mlx5_0", "exclude_devices")
}
