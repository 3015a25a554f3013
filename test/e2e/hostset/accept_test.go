package hostset_test

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/hostset"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

var keepReport = flag.String("report", "", "where to keep the report of the faulty fleet")

func (f fleet) sessions(t *testing.T) (n float64) {
	t.Helper()
	for _, node := range f {
		if !node.Ended() {
			n += rig.Scrape(t, node.URL("/metrics")).Sum("fabric_exporter_active_sessions")
		}
	}
	return n
}

func TestAcceptNamesEachFaultOnItsPortAlone(t *testing.T) {
	f := shape{hosts: 6, rails: 2, maintenance: true, change: func(m *rig.Member) {
		switch m.N {
		case 2:
			m.Devices[1].Ports[0].Pace = slowest / 2
		case 6:
			m.Devices[1].Ports[0].MTU = 2048
		}
	}}.start(t)
	f.port(1, 0).SetFaults(standin.In, standin.Faults{Delay: 36 * time.Microsecond})
	f.port(3, 0).SetFaults(standin.Out, standin.Faults{DropShare: 0.02})
	f.port(4, 1).SetFaults(standin.In, standin.Faults{CorruptShare: 0.5, CorruptAt: 30000})
	f.port(5, 0).SetCounter("symbol_error", 7)

	report := filepath.Join(t.TempDir(), "report.html")
	if *keepReport != "" {
		report = *keepReport
	}
	p := f.launch(t, "accept", "--json", "--duration=200ms", "--report", report)
	rig.Until(t, "the rounds", func() bool { return strings.Contains(p.Output(), "Round 1 of 5: pairs") })
	f.port(5, 0).SetCounter("symbol_error", 1211)
	o := outcomeOf(t, p).is(hostset.Fail, "gpu001 gpu002 gpu003 gpu004 gpu005 gpu006", "gpu001 mlx5_0/1 latency", "gpu002 mlx5_1/1 bandwidth",
		"gpu003 mlx5_0/1 loss", "gpu004 mlx5_1/1 corrupt", "gpu005 mlx5_0/1 errors", "gpu006 mlx5_1/1 mtu")
	contains(t, o.output, " left\n")
	page, err := os.ReadFile(report)
	if err != nil {
		t.Fatal(err)
	}
	contains(t, string(page), "Accepted: no", "gpu[001-006]", "Symbol errors &#43;1,204.", `title="gpu002 to gpu001: 2.`, "02c9:1021")
}

func TestAcceptKeepsToTheLimitsOfHostsInService(t *testing.T) {
	const tight = "limits: {bandwidth_burst: 100ms, bandwidth_duty: 0.0001, pause_file: ''}\n"
	o := shape{hosts: 2, rails: 1, config: tight}.start(t).ask(t, "accept", "--duration=200ms", "--pattern=pairs,incast").is(hostset.Unknown, "")
	if !strings.HasPrefix(o.output, "Warning: not in maintenance: gpu[001-002].") {
		t.Errorf("it does not begin with a warning: %s", o.output)
	}
	contains(t, o.output, "limits.bandwidth_burst", "only a host in maintenance allows")

	o = shape{hosts: 4, rails: 1, config: tight, maintenance: true}.start(t).ask(t, "accept", "--duration=200ms", "--pattern=bisection,incast",
		"--min-loaded-bandwidth=1%").blamesNobody()
	contains(t, o.output, "load switches that other hosts share")
	for _, load := range o.Loads {
		rig.Within(t, string(load.Pattern), load.Mean*8/float64(slowest), 0.01, 1.1)
	}
	if o.Verdict == hostset.Pass && (len(o.Loads) != 2 || o.Loads[0].Ports != 4 || o.Loads[1].Ports != 4) {
		t.Errorf("the loads are %v", o.Loads)
	}
}

func TestThePauseFileStopsAcceptInMaintenanceToo(t *testing.T) {
	t.Parallel()
	pause := rig.WriteFile(t, filepath.Join(t.TempDir(), "pause"), "")
	f := shape{hosts: 2, rails: 1, maintenance: true, config: "limits: {pause_file: " + pause + "}\n"}.start(t)
	contains(t, f.ask(t, "accept").is(hostset.Unknown, "").output, "Heavy tests are paused")
}

func TestAcceptCarriesOnPastADeadHostAndStopsOnAnInterrupt(t *testing.T) {
	f := shape{hosts: 4, rails: 1, maintenance: true}.start(t)
	p := f.launch(t, "accept", "--json", "--duration=100ms", "--min-bandwidth=1%")
	rig.Until(t, "the rounds", func() bool { return strings.Contains(p.Output(), "Round 1") })
	f[3].Kill()
	contains(t, outcomeOf(t, p).is(hostset.Unknown, "").output, "Round 3 of 3", `"host":"gpu004","reason"`)

	report := filepath.Join(t.TempDir(), "report.html")
	p = f[:2].launch(t, "accept", "--json", "--duration=30s", "--report", report)
	rig.Until(t, "a stream", func() bool { return streams(f[0]) })
	p.Signal(syscall.SIGINT)
	contains(t, outcomeOf(t, p).is(hostset.Unknown, "").output, "interrupted")
	rig.Until(t, "the peers to be free", func() bool { return f.sessions(t) == 0 })
	if page, _ := os.ReadFile(report); !strings.Contains(string(page), "Accepted: cannot tell") {
		t.Errorf("the report is %s", page)
	}
}

// streams reports whether a host has the eight RC queue pairs of a bandwidth test.
func streams(n *rig.Node) bool {
	live := 0
	for _, qp := range n.Host.Records().QPs {
		if qp.Type == standin.RC && !qp.Destroyed {
			live++
		}
	}
	return live >= 8
}

func TestAcceptTestsEachAdapterWithItsGPU(t *testing.T) {
	f := shape{hosts: 2, rails: 2, maintenance: true, config: "allow_gpu: true\n"}.start(t)
	for _, node := range f {
		node.Host.AddGPU(standin.GPU{PCI: "0000:81:00.0", DMABuf: true})
	}
	f[0].Host.AddGPU(standin.GPU{PCI: "0000:82:00.0", DMABuf: true})
	f[0].Restart()
	if o := f.ask(t, "accept", "--gpu", "--duration=100ms").is(hostset.Unknown, ""); !strings.Contains(o.output, "libcuda") {
		t.Errorf("a host without CUDA is not told of: %s", o.output)
	}
	f[1].Restart()
	f.ask(t, "accept", "--gpu", "--duration=100ms", "--min-bandwidth=1Mbit/s").blamesNobody()
	for _, node := range f {
		var devices []string
		for _, mr := range node.Host.Records().MRs {
			if mr.GPU != "" && !slices.Contains(devices, mr.Device) {
				devices = append(devices, mr.Device)
			}
		}
		rig.Equal(t, "the adapters that reached a GPU", len(devices), 2)
	}
}
