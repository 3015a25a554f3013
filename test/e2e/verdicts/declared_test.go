package verdicts_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

// doctor wants something to fix on a host, with these words.
func doctor(t *testing.T, n *rig.Node, peers fleet, words string) {
	t.Helper()
	args := []string{"doctor", "--json", "--config.file", n.Config, "--path.sysfs", n.Host.Sysfs(), "--host.name", n.Host.Name(), "--web.listen-address", n.Address}
	for _, peer := range peers {
		args = append(args, "--peer", peer.Address)
	}
	p := rig.Launch(t, n.Host.Env(), args...)
	if code := p.Wait(); code != 1 || !strings.Contains(p.Output(), words) {
		t.Errorf("doctor exits %d, and should say %q:\n%s", code, words, p.Output())
	}
}

func halveTheFirst(m *rig.Member) {
	if m.N == 1 {
		m.Devices[0].Ports[0].Rate = 200 * standin.Gbit
	}
}

func TestAPortAtHalfRateFromTheFirstDay(t *testing.T) {
	f := start(t, 4, pings, halveTheFirst)
	v := awaitFault(t, f[0], fabric.Rate, fabric.Both)
	rig.Equal(t, "the two rates", [2]float64{v.Rate, v.ExpectedRate}, [2]float64{25e9, 50e9})
	rig.Equal(t, "the expected rate", scrape(t, f[0]).Sum("fabric_port_expected_rate_bytes_per_second"), 50e9)
	doctor(t, f[0], f, "runs at 200 Gbit/s, and its peers of the same model run at 400 Gbit/s")
	f[1:].awaitHealth(t)
	f[1:].neverBlamed(t)

	reload(t, f[0], pings+"expect: {rate: 200Gbit/s}\n")
	f.awaitHealth(t)
}

func TestExpectNeedsNoPeer(t *testing.T) {
	n := start(t, 1, "expect: {ports: 3, rate: 400Gbit/s, mtu: 4096}\n", func(m *rig.Member) {
		m.Devices = rig.Rails(2)
		halveTheFirst(m)
	})[0]
	rig.Equal(t, "whether it was declared", awaitFault(t, n, fabric.Rate, fabric.Both).Declared, true)
	m := scrape(t, n)
	rig.Equal(t, "the expected and missing ports", [2]float64{m.Sum("fabric_host_expected_ports"), m.Sum("fabric_host_missing_ports")}, [2]float64{3, 2})
	rig.Equal(t, "the verdicts, with nothing probed", len(m.Values("fabric_port_healthy", "device=mlx5_1")), 0)
	doctor(t, n, nil, `This host has 1 of the 3 ports that \"expect\" calls for`)
}

func TestMaintenanceByCommandAndByLabel(t *testing.T) {
	dir := t.TempDir()
	file, hosts := filepath.Join(dir, "state", "maintenance.json"), rig.WriteFile(t, filepath.Join(dir, "hosts"), "[]")
	n := start(t, 1, "modules: {}\npeers: {files: ["+hosts+"]}\n", func(m *rig.Member) { m.Listed, m.Args = 0, []string{"--maintenance.file", file} })[0]
	command := func(want string, args ...string) {
		t.Helper()
		p := rig.Launch(t, nil, append([]string{"maintenance", "--maintenance.file", file}, args...)...)
		if code := p.Wait(); code != 0 || !strings.Contains(p.Output(), want) {
			t.Fatalf("%v exits %d: %s", args, code, p.Output())
		}
	}
	is := func(want float64) rig.Metrics {
		t.Helper()
		return rig.Await(t, n.URL("/metrics"), "maintenance", func(m rig.Metrics) bool { return m.Is(want, "fabric_host_maintenance") })
	}
	is(0)
	command("is in maintenance until", "--for", "2d")
	left := is(1).Sum("fabric_host_maintenance_end_timestamp_seconds") - float64(time.Now().Unix())
	rig.Within(t, "the hours that are left", left/3600, 47.9, 48.1)
	n.Restart()
	rig.Equal(t, "the first scrape after a reboot", scrape(t, n).Sum("fabric_host_maintenance"), 1)
	command("is in maintenance until")
	command("No maintenance is set", "--off")
	is(0)
	command("is in maintenance until", "--for", "1h")
	is(1)
	command("is in maintenance until", "--for", "1s") // it ends by itself
	is(0)

	command("is in maintenance until", "--for", "1h")
	is(1)
	rig.WriteFile(t, file, `{"version": 2}`)
	is(0)
	rig.Until(t, "a warning", func() bool { return strings.Contains(n.Output(), "has version 2") })
	if err := os.Remove(file); err != nil {
		t.Fatal(err)
	}

	rig.WriteFile(t, hosts, n.Address+" rack=r1 maintenance=true\n")
	is(1)
	_, targets, err := rig.Fetch(n.URL("/sd"))
	if err != nil || !strings.Contains(targets, `"labels":{"rack":"r1"}`) {
		t.Errorf("/sd gives %s, and %v", targets, err)
	}
}
