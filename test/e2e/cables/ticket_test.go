// Package cables_test follows a cable from the site's map and the inventory to the metrics, the report, the status page and doctor.
package cables_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/inventory"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

func contains(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q:\n%s", what, part, text)
		}
	}
}

// writeInventory has the first port lead to a port of leaf-1, through a module with too little light on one lane.
func writeInventory(t *testing.T, path, switchPort string, age time.Duration) {
	t.Helper()
	taken := time.Now().Add(-age)
	file := inventory.File{Version: 1, Time: taken, Expires: taken.Add(time.Hour), Ports: []inventory.Port{{
		PortID: spec.PortID{Device: "mlx5_0", Number: 1},
		Wiring: fabric.Wiring{
			Neighbours: []fabric.Neighbour{{Source: fabric.FromLLDP, Switch: "leaf-1", SwitchPort: switchPort, Seen: taken}},
			Modules: []fabric.Module{{Serial: "<b>S1", Seen: taken, Lanes: []fabric.Lane{{Number: 2, Receive: new(7.41e-5)}},
				ReceiveThresholds: fabric.Thresholds{LowWarning: 1e-4, HighWarning: 2e-3}}},
		},
	}}}
	if err := file.Write(path); err != nil {
		t.Fatal(err)
	}
}

func TestALossyPortBecomesATicket(t *testing.T) {
	t.Parallel()
	const hosts = 4
	dir, cluster := t.TempDir(), rig.NewCluster(t)
	file := filepath.Join(dir, "inventory.json")
	cables := rig.WriteFile(t, filepath.Join(dir, "cables.csv"), "\ufeffHall 2\r\nHost;Device;Switch;Switch port\r\ngpu001;mlx5_0;leaf-1;Eth1/17\r\n")
	var nodes []*rig.Node
	for n := 1; n <= hosts; n++ {
		m := rig.Member{N: n, Listed: hosts, Devices: rig.Rails(1), Config: "modules: {ping: {test: ping, interval: 50ms}}\ncables: " + cables}
		if n == 1 {
			m.Devices[0].Files = map[string]string{"ports/1/counters/port_rcv_errors": "96"}
			m.Args = []string{"--inventory.file", file}
		}
		nodes = append(nodes, cluster.Start(m))
	}
	n := nodes[0]
	await := func(what, name string, labels ...string) rig.Metrics {
		t.Helper()
		return rig.Await(t, n.URL("/metrics"), what, func(m rig.Metrics) bool { return len(m.Values(name, labels...)) == 1 })
	}
	await("the map", "fabric_port_cable_info", "device=mlx5_0", "port=1", "switch=leaf-1", "switch_port=Eth1/17", "source=declared")
	rig.AwaitReport(t, n.URL(""), "health", rig.AllHealthy)

	const light = "Receive power is low on lane 2 (-11.3 dBm)."
	writeInventory(t, file, "Ethernet1/17", time.Minute)
	m := await("a degrading link", "fabric_alarm_link_degrading", "switch_port=Eth1/17", "cable=<b>S1", "evidence="+light)
	rig.Within(t, "the inventory's age", m.Sum("fabric_inventory_age_seconds"), 60, 60+rig.Patience.Seconds())
	rig.Equal(t, "the sources", strings.Join(m.Labels("fabric_port_cable_info", "source"), " "), "lldp")

	n.Host.Port().SetFaults(standin.In, standin.Faults{DropShare: 0.2})
	rig.AwaitReport(t, n.URL(""), "loss", func(r fabric.Report) bool { return r.Ports[0].AtFault() })
	n.Host.Port().SetCounter("port_rcv_errors", 1300)
	const evidence = "Receive errors +1,204. " + light
	await("the evidence", "fabric_alarm_port_fault", "switch=leaf-1", "switch_port=Eth1/17", "evidence="+evidence).Promtool(t)
	_, page, err := rig.Fetch(n.URL("/"))
	if err != nil {
		t.Fatal(err)
	}
	contains(t, "the page", page, "leaf-1 Eth1/17, cable &lt;b&gt;S1", strings.ReplaceAll(evidence, "+", "&#43;"))
	doctor := n.Launch("doctor", "--json", "--path.sysfs", n.Host.Sysfs(), "--host.name=gpu001", "--inventory.file", file, "--web.listen-address", n.Address, "--peer", n.Address)
	rig.Equal(t, "doctor's exit code", doctor.Wait(), 1)
	contains(t, "doctor", doctor.Output(), "leaf-1 Eth1/17, cable", "The daemon finds that mlx5_0/1 loses", evidence)

	n.Host.Port().SetFaults(standin.In, standin.Faults{})
	writeInventory(t, file, "Ethernet1/18", 0)
	await("the moved cable", "fabric_alarm_port_miswired", "switch_port=Ethernet1/18", "mapped=leaf-1 Eth1/17")
	r := rig.AwaitReport(t, n.URL(""), "the repair", rig.AllHealthy)
	if !slices.ContainsFunc(r.Incidents, func(i fabric.Incident) bool { return i.Errors[fabric.ReceiveErrors] == 1204 && i.Switch == "leaf-1" }) {
		t.Errorf("no incident has kept the evidence: %#v", r.Incidents)
	}

	writeInventory(t, file, "Ethernet1/18", 2*time.Hour)
	m = await("a stale inventory", "fabric_alarm_cable_source_failing", "source=inventory")
	rig.Equal(t, "what is left of it", m.Grep("fabric_port_module", "fabric_port_neighbour", "fabric_alarm_port_miswired", "fabric_alarm_link"), "")
}

func TestTheCheckReadsTheWholeMap(t *testing.T) {
	t.Parallel()
	cables := rig.WriteFile(t, filepath.Join(t.TempDir(), "cables.csv"), "host,device,switch,switch_port\nother,mlx5_0,leaf-1,17-Jan\n")
	check := rig.Launch(t, nil, "--config.check", "--config.file", rig.ConfigFile(t, "cables: "+cables))
	rig.Equal(t, "the exit code", check.Wait(), 1)
	contains(t, "the check", check.Output(), "cables.csv:2: the spreadsheet has turned")
}
