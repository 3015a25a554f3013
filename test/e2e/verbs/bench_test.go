// Package verbs_test runs the real program on the stand-in device, which records what each end asked of it.
package verbs_test

import (
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

// roomy keeps the limits out of the tests that are not about them.
const roomy = "limits: {bandwidth_duty: 1, bandwidth_burst: 1h, cpus: 0-1023}\n"

// bench is two hosts. The command on a probes the daemon on b.
type bench struct {
	fabric *standin.Fabric
	a, b   *standin.Host
	daemon *rig.Daemon
	config string // the command's file
}

func serve(t *testing.T, host *standin.Host, address, config string) *rig.Daemon {
	t.Helper()
	return rig.Serve(t, host.Env(), host.Name(), address, config, "--path.sysfs", host.Sysfs())
}

func devices(d ...standin.Device) []standin.Device { return d }

// with returns a device whose only port is changed.
func with(d standin.Device, edit func(*standin.Port)) standin.Device {
	edit(&d.Ports[0])
	return d
}

func newBench(t *testing.T, a, b standin.Device) *bench {
	t.Helper()
	return newBenchOn(t, standin.Options{RoundTrip: 2 * time.Microsecond}, devices(a), devices(b), roomy)
}

func newBenchOn(t *testing.T, options standin.Options, a, b []standin.Device, config string) *bench {
	t.Helper()
	f := rig.Fabric(t, options)
	bn := &bench{fabric: f, a: f.AddHost("a", a...), b: f.AddHost("b", b...), config: rig.ConfigFile(t, config)}
	bn.b.SetLibHNS(len(b) > 0 && b[0].HNS)
	bn.a.SetLibHNS(len(a) > 0 && a[0].HNS)
	bn.daemon = serve(t, bn.b, "", config)
	return bn
}

func (bn *bench) launch(t *testing.T, flags string) *rig.Process {
	t.Helper()
	return launchProbe(t, bn.a, bn.config, bn.daemon.Address+" "+flags)
}

// launchProbe runs the command on a host. A probe that misses min_bandwidth with half of a core or less is busy, so such a one goes ahead of other tests.
func launchProbe(t *testing.T, host *standin.Host, config, flags string) *rig.Process {
	t.Helper()
	start := rig.Launch
	if strings.Contains(flags, "--min-bandwidth") {
		start = rig.LaunchAhead
	}
	return start(t, host.Env(), append([]string{"probe", "--json", "--config.file", config}, strings.Fields(flags)...)...)
}

func results(t *testing.T, p *rig.Process) []rig.Result {
	t.Helper()
	p.Wait()
	return rig.Results(t, p.Output())
}

func (bn *bench) probe(t *testing.T, flags string) rig.Result {
	t.Helper()
	return results(t, bn.launch(t, flags))[0]
}

// record runs a probe that must pass, and returns what it made each end ask of its adapter.
func (bn *bench) record(t *testing.T, flags string) (r rig.Result, a, b standin.Records) {
	t.Helper()
	beforeA, beforeB := bn.a.Records(), bn.b.Records()
	r = bn.probe(t, flags).Passed(t)
	return r, since(beforeA, bn.a.Records()), since(beforeB, bn.b.Records())
}

func since(before, now standin.Records) standin.Records {
	return standin.Records{QPs: now.QPs[len(before.QPs):], AHs: now.AHs[len(before.AHs):], MRs: now.MRs[len(before.MRs):],
		CQs: now.CQs[len(before.CQs):], SRQs: now.SRQs[len(before.SRQs):], Refusals: now.Refusals[len(before.Refusals):]}
}

// idle waits until a host holds nothing but its open devices.
func idle(t *testing.T, host *standin.Host) {
	t.Helper()
	rig.Eventually(t, func() (bool, string) {
		live := host.Live()
		live.Contexts = 0
		return live == standin.Counts{}, host.Name() + " still holds verbs objects"
	})
}
