//go:build lab

// Package verdictlab_test reads what three daemons conclude over Soft-RoCE and RDS, on real kernels.
package verdictlab_test

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/lab"
	"github.com/fabric-exporter/fabric_exporter/test/product"
)

// host is a guest with its daemon, which has the default ping module.
type host struct {
	*lab.Guest
	daemon *lab.Process
}

const config = "peers: {static: [a, b, c]}\nmodules: {ping: {test: ping, interval: 100ms}}\nlimits: {bandwidth_burst: 1h}\n"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start runs a program as the daemon, which outlives the subtest.
func (h *host) start(t *testing.T, program string) {
	t.Helper()
	var err error
	h.daemon, err = h.Start(context.Background(), "exec "+program+" --config.file /run/daemon.yml")
	must(t, err)
	rig.Until(t, h.Name()+" to be ready", func() bool {
		status, _, _ := rig.Fetch(h.URL() + "/-/ready") // without an answer there is no status
		return status == http.StatusOK
	})
}

func (h *host) page(t *testing.T) string {
	t.Helper()
	_, body, err := rig.Fetch(h.URL() + "/")
	must(t, err)
	return body
}

type fleet []*host

func (f fleet) awaitHealth(t *testing.T) {
	t.Helper()
	for _, h := range f {
		rig.AwaitReport(t, h.URL(), "health", func(r fabric.Report) bool {
			return rig.AllHealthy(r) && len(r.Pairs) == 2 && !slices.ContainsFunc(r.Pairs, func(p fabric.PairReport) bool { return p.State != fabric.Passing })
		})
	}
}

// neverBlamed wants no incident of these hosts' own ports since their daemons started.
func (f fleet) neverBlamed(t *testing.T) {
	t.Helper()
	for _, h := range f {
		for _, i := range rig.Report(t, h.URL()).Incidents {
			if i.Subject == fabric.OwnPort {
				t.Errorf("%s has blamed itself: %v", h.Name(), i)
			}
		}
	}
}

// One boot serves all, in an order.
func TestVerdictsOnRealKernels(t *testing.T) {
	current, first := product.Path(t), product.FirstRelease(t)
	deaf := product.MustBuild(t, product.Options{Package: "./test/e2e/verdictlab/deaf", NoCgo: true})
	l := lab.New(t, lab.Options{Hosts: 3})
	for _, program := range []string{current, first, deaf} {
		l.MustPut(t, program)
	}
	var f fleet
	for _, g := range l.Guests() {
		g.MustWriteFile(t, "/run/daemon.yml", config)
		f = append(f, &host{Guest: g})
		f[len(f)-1].start(t, "fabric_exporter")
	}
	f.awaitHealth(t)
	t.Run("check and accept", f.checkAndAccept)
	t.Run("a daemon is frozen, killed and restarted", f.daemonTrouble)
	t.Run("an RDS reader stops", f.stalledReader)
	t.Run("5% loss one way", f.oneWayLoss)
	t.Run("RDS and libfabric with the first release", func(t *testing.T) { f.mixedReleases(t, filepath.Base(first)) })
}

func (f fleet) checkAndAccept(t *testing.T) {
	for _, h := range f {
		h.MustRun(t, "fabric_exporter maintenance --for 1h")
		rig.AwaitReport(t, h.URL(), "maintenance", func(r fabric.Report) bool { return r.Maintenance != nil })
	}
	for _, command := range []string{"check a b c", "check --self", "accept a b c --pattern pairs,bisection,incast --report /lab/report.html"} {
		output, err := f[0].Run(t.Context(), "fabric_exporter "+command)
		if t.Logf("%s:\n%s", command, output); err != nil {
			t.Error(err)
		}
	}
	for _, h := range f {
		rig.Equal(t, "how often "+h.Name()+" ran out of retransmissions", h.MustHWCounters(t, 0)["retry_exceeded_err"], 0)
		h.MustRun(t, "fabric_exporter maintenance --off")
	}
	f.awaitHealth(t)
}

func (f fleet) daemonTrouble(t *testing.T) {
	for i, pause := range []time.Duration{1200 * time.Millisecond, 5 * time.Second} {
		h := f[i]
		must(t, h.daemon.Signal(t.Context(), syscall.SIGSTOP))
		time.Sleep(pause)
		must(t, h.daemon.Signal(t.Context(), syscall.SIGCONT))
		time.Sleep(3 * time.Second) // for any loss to settle
		f.awaitHealth(t)
		f.neverBlamed(t) // before its own record goes with it
		must(t, h.daemon.Signal(t.Context(), syscall.SIGKILL))
		time.Sleep(pause)
		h.start(t, "fabric_exporter")
		f.awaitHealth(t)
	}
	for _, h := range f {
		if r := rig.Report(t, h.URL()); len(r.Incidents) > 0 {
			t.Errorf("%s has %v", r.Host, r.Incidents)
		}
	}
	// The host that was never touched saw one outage of b for its kill, and perhaps one for its freeze.
	outages := slices.DeleteFunc(rig.Report(t, f[2].URL()).Outages, func(i fabric.Incident) bool { return i.Host != "b" })
	rig.Within(t, "the outages of b", float64(len(outages)), 1, 3)
}

func (f fleet) stalledReader(t *testing.T) {
	receiver, sender := f[0], f[1]
	reader := receiver.MustStart(t, fmt.Sprintf("exec deaf %s:4000", receiver.Addr(0)))
	rig.Until(t, "the reader to bind", func() bool { return strings.HasSuffix(reader.Output(), "\n") })
	pid := strings.TrimSpace(strings.TrimPrefix(reader.Output(), "bound as"))
	sender.MustRun(t, fmt.Sprintf("deaf %s:4001 %s:4000", sender.Addr(0), receiver.Addr(0)))

	const name, probes = "fabric_rds_reader_stalled_seconds", "/metrics?collect[]=probes"
	rig.Await(t, receiver.URL()+probes, "a stalled reader", func(m rig.Metrics) bool {
		return m.Sum(name, "local="+receiver.Addr(0).String(), "local_port=4000", "process=deaf", "pid="+pid) >= 20
	})
	rig.Equal(t, "whether the page names it", strings.Contains(receiver.page(t), "(deaf) on RDS port 192.0.2.1:4000"), true)
	must(t, reader.Stop(t.Context()))
	rig.Await(t, receiver.URL()+probes, "its end", func(m rig.Metrics) bool { return len(m.Values(name)) == 0 })
}

func (f fleet) oneWayLoss(t *testing.T) {
	for i, c := range []struct {
		fault     lab.Fault
		direction fabric.Direction
		words     string
	}{
		{lab.LossIn(lab.RDMATraffic, 5), fabric.In, "of its pings inbound"},
		{lab.LossOut(lab.RDMATraffic, 5), fabric.Out, "of its pings outbound"},
	} {
		h, start := f[i], time.Now()
		mend := h.MustInject(t, 0, c.fault)
		rig.Await(t, h.URL()+"/metrics?collect[]=probes", c.fault.String(), func(m rig.Metrics) bool {
			return m.Is(1, "fabric_port_fault", "device=rxe0", "port=1", "cause=loss") && m.Is(0, "fabric_port_healthy") &&
				len(m.Values("fabric_port_fault_start_timestamp_seconds", "direction="+string(c.direction))) == 1
		})
		t.Logf("%s was named after %s", c.fault, time.Since(start).Round(time.Second))
		if page := h.page(t); !strings.Contains(page, "Port rxe0/1 of this host loses") || !strings.Contains(page, c.words) {
			t.Errorf("the page does not say %q:\n%s", c.words, page)
		}
		if output, _ := f[2].Run(t.Context(), "fabric_exporter check a b c"); !strings.HasSuffix(output, "Drain: "+h.Name()+"\n") {
			t.Errorf("check says:\n%s", output)
		}
		mend()
		rig.AwaitReport(t, h.URL(), "the repair", rig.AllHealthy)
		f[i+1:].neverBlamed(t)
	}
	rig.Equal(t, "the incidents of a", rig.Scrape(t, f[0].URL()+"/metrics?collect[]=probes").Sum("fabric_port_incidents_total"), 1)
}

// mixedReleases has the transports that the stand-in device cannot carry.
func (f fleet) mixedReleases(t *testing.T, first string) {
	must(t, f[2].daemon.Stop(t.Context()))
	must(t, f[1].daemon.Stop(t.Context()))
	f[1].start(t, first)
	for _, ends := range [][2]*host{{f[0], f[1]}, {f[1], f[0]}} {
		for _, query := range []string{"test=ping", "test=ping&transport=rds", "test=send_lat&transport=rds", "test=write_bw&transport=rds", "test=send_lat&transport=ofi&provider=tcp"} {
			_, body, err := rig.Fetch(ends[0].URL() + "/probe?format=json&iterations=4&timeout=60s&target=" + ends[1].Name() + "&" + query)
			must(t, err)
			rig.Results(t, body)[0].Passed(t)
		}
	}
}
