package soak_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/product"
	"github.com/fabric-exporter/fabric_exporter/test/short"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

var (
	sessions = flag.Int("sessions", 0, "the least to run on the stand-in; each fault comes once in any case")
	sanitize = flag.Bool("sanitize", true, "build the C with AddressSanitizer and UBSan")
)

var crashed = regexp.MustCompile(`Sanitizer|runtime error|panic|fatal error`)

func freeze(d *rig.Daemon) func() func() {
	return func() func() {
		d.Signal(syscall.SIGSTOP)
		return func() { d.Signal(syscall.SIGCONT) }
	}
}

func impair(host *standin.Host, faults standin.Faults) func() func() {
	return func() func() {
		host.Port().SetFaults(standin.In, faults)
		return func() { host.Port().SetFaults(standin.In, standin.Faults{}) }
	}
}

func TestStandIn(t *testing.T) {
	short.Skip(t, short.Slow)
	build := sanitized
	if !*sanitize {
		build = func(t *testing.T) string { return product.Path(t) }
	}
	program := build(t)
	fabric := rig.Fabric(t, standin.Options{RoundTrip: 2 * time.Microsecond, Sanitize: *sanitize})
	pause := filepath.Join(t.TempDir(), "pause")
	limits := fmt.Sprintf("limits: {bandwidth_duty: 1, bandwidth_burst: 1h, max_pollers: 4, pause_file: %q}\n", pause)
	start := func(name, address string, env []string, config string) (*rig.Daemon, *node) {
		d := rig.ServeProgram(t, program, env, name, address, limits+config, "--path.sysfs", filepath.Dir(pause))
		t.Cleanup(func() {
			if crashed.MatchString(d.Output()) {
				t.Errorf("%s wrote:\n%s", name, d.Output())
			}
		})
		return d, &node{name, d.URL(""), d.Address}
	}

	// c is the one that dies. x and y have libfabric, which links to the system's verbs.
	hostA, hostB, hostC := fabric.AddHost("a", standin.MLX5RoCE()), fabric.AddHost("b", standin.MLX5RoCE()), fabric.AddHost("c", standin.MLX5RoCE())
	daemonB, b := start("b", "", hostB.Env(), "")
	batch, mesh := 24, ""
	if *sessions > 0 { // the short form has no time to wait for the lease of a pinger that a fault has ended
		batch, mesh = 60, "peers: {static: ["+b.target+"]}\nmodules: {ping: {test: ping, interval: 20ms}}"
	}
	daemonA, a := start("a", "", hostA.Env(), mesh)
	daemonC, c := start("c", "127.0.0.3:0", hostC.Env(), "") // no other test's connection takes its port meanwhile
	_, x := start("x", "", nil, "")
	daemonY, y := start("y", "", nil, "")
	rig.Await(t, a.url+"/metrics", "pings", func(m rig.Metrics) bool { return mesh == "" || m.Is(1, "fabric_probe_success") })

	queries := append(verbsQueries(), "transport=tcp", "transport=tcp&test=send_bw")
	const ofi = "transport=ofi&provider=tcp"
	s := &soak{t: t, stayers: []*node{a, b, x, y}, mortal: c, workers: 3, batch: batch, timeout: 2 * time.Second, memory: !*sanitize,
		errands: slices.Concat(between(a, b, queries...), between(b, a, queries...), between(a, c, queries...),
			between(x, y, ofi, ofi+"&test=send_bw", ofi+"&tagged=true", ofi+"&test=send_bw&tagged=true&size=100"), []errand{{b, a, "test=ping"}}),
		checks:  append(between(a, b, "test=send_lat"), errand{a, c, "test=read_lat"}, errand{x, y, ofi}),
		objects: func() string { return fmt.Sprintf("a: %+v\nb: %+v", hostA.Live(), hostB.Live()) },
	}

	end := func(signal syscall.Signal) func() func() {
		return func() func() {
			daemonC.Signal(signal)
			daemonC.Wait()
			return func() { daemonC, _ = start("c", c.target, hostC.Env(), "") }
		}
	}
	const brief, long = 200 * time.Millisecond, 1500 * time.Millisecond
	s.faults = []fault{
		{"SIGKILL", false, brief, end(syscall.SIGKILL)},
		{"SIGTERM", false, brief, end(syscall.SIGTERM)},
		{"a frozen", false, long, freeze(daemonA)},
		{"b frozen", false, long, freeze(daemonB)},
		{"y frozen", false, long, freeze(daemonY)},
		{"reloads", false, brief, func() func() { reload(t, a); return func() { reload(t, b) } }},
		{"pause", false, brief, func() func() { rig.WriteFile(t, pause, ""); return func() { must(t, os.Remove(pause)) } }},
		{"memlock", false, brief, func() func() { hostB.LimitRegistration(4096); return func() { hostB.LimitRegistration(0) } }},
		{"a call fails", false, brief, func() func() { return hostA.Fail(standin.CreateCQ, syscall.ENOMEM) }},
		{"a call hangs", false, 2 * long, func() func() { return hostB.Hang(standin.CreateQP) }},
		{"removal", true, brief, func() func() { hostB.Device("mlx5_0").Remove(); return hostB.Device("mlx5_0").Restore }},
		{"port flap", true, brief, func() func() { hostA.Port().Down(); return hostA.Port().Up }},
		{"silence", true, long, impair(hostB, standin.Faults{DropAll: true})},
		{"loss and disorder", true, brief, impair(hostB, standin.Faults{DropShare: 0.1, DuplicateShare: 0.1, LateShare: 0.1, LateBy: 5 * time.Millisecond})},
		{"damage", true, brief, impair(hostB, standin.Faults{CorruptShare: 0.3, CorruptAt: 9})},
		{"failed completions", true, brief, impair(hostB, standin.Faults{Status: 10})},
	}
	s.run(func(rounds int) bool { return rounds >= len(s.faults) && s.sessions >= *sessions })
}
