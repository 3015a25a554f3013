//go:build lab

package packaging_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/lab"
	"github.com/fabric-exporter/fabric_exporter/test/monitor"
)

// leaf puts a switch between a guest and its rail: a bridge in a namespace, with an lldpd of its own.
// The guest's eth0 becomes one end of a cable to the port swp17.
const leaf = `systemctl stop fabric_exporter; rdma link del rxe0
	ip netns add leaf; ip link set eth0 netns leaf; ip link add eth0 type veth peer name swp17 netns leaf
	ip -n leaf -batch - <<-END
		link set eth0 name uplink
		link add bridge up type bridge
		link set uplink master bridge up
		link set swp17 master bridge up
	END
	ip address add %s/24 dev eth0; ip link set eth0 up; rdma link add rxe0 type rxe netdev eth0
	printf 'configure system hostname leaf-r1-0\nconfigure lldp tx-interval 2\nconfigure lldp tx-hold 60\n' >/run/leaf.conf
	echo 'DAEMON_ARGS="-I eth0"' >/etc/default/lldpd; echo 'configure lldp tx-interval 2' >/etc/lldpd.conf; systemctl start lldpd
	ip netns exec leaf lldpd -k -I 'swp*' -u /run/leaf.socket -p /run/leaf.pid -O /run/leaf.conf`

// checkCables has guest a's alerts name its switch port, under the shipped units and with lldpd at both ends.
func checkCables(t *testing.T, l *lab.Lab) {
	a, b := l.Guest("a"), l.Guest("b")
	const inventory = "fabric_exporter-inventory"
	defer func() {
		if t.Failed() {
			t.Log(a.MustRun(t, "journalctl -u "+inventory+" -u lldpd -n 30 --no-pager; cat /run/fabric_exporter/inventory.json; lldpcli show neighbors || true"))
		}
	}()
	contains(t, a.MustRun(t, "systemctl is-enabled "+inventory+".timer || true; ls /run/fabric_exporter"), "disabled", "!inventory.json")
	for _, g := range []*lab.Guest{a, b} {
		g.MustWriteFile(t, config, "peers: {static: [a, b]}\nmodules: {ping: {test: ping, interval: 100ms}}\ncables: cables.csv\n")
		g.MustWriteFile(t, "/etc/fabric_exporter/cables.csv", "host,device,switch,switch_port\n")
	}
	t.Cleanup(func() { a.MustRun(t, "rm /etc/fabric_exporter/cables.csv") })
	b.MustRun(t, "systemctl reload fabric_exporter")
	a.MustRun(t, fmt.Sprintf(leaf, a.Addr(0)))
	hears := func(port string) string {
		return "timeout 120 sh -c 'until lldpcli show neighbors | grep -q " + port + " && lldpcli show neighbors | grep -q leaf-r1-0; do sleep 0.5; done'\n"
	}
	a.MustRun(t, hears("swp17")+": >/etc/default/fabric_exporter; systemctl -q enable --now "+inventory+".timer fabric_exporter")

	m := monitor.New(t, monitor.Options{Targets: []monitor.Target{{Address: strings.TrimPrefix(a.URL(), "http://")}}, Lean: true})
	started := time.Now()
	await := func(expr string) {
		t.Helper()
		rig.Eventually(t, func() (bool, string) {
			found, err := m.Query(t.Context(), expr)
			return len(found) > 0, fmt.Sprint(expr, " ", err)
		})
	}
	// delivered waits for an alert about a's port to reach the receiver.
	delivered := func(name, switchPort, summary string) {
		t.Helper()
		var all []monitor.Delivery
		rig.Eventually(t, func() (bool, string) {
			all = slices.DeleteFunc(m.Delivered(), func(d monitor.Delivery) bool { return d.Name() != name || d.Labels["peer"] != "a" })
			return len(all) > 0, fmt.Sprint("no ", name, " in ", m.Delivered())
		})
		for _, d := range all {
			want := regexp.MustCompile(`^a rxe0/1 \(rail [^)]+\) <-> leaf-r1-0 ` + switchPort + `: ` + summary)
			if d.Labels["switch"] != "leaf-r1-0" || d.Labels["switch_port"] != switchPort || !want.MatchString(d.Annotations["summary"]) {
				t.Errorf("%s is delivered with %v and %v", name, d.Labels, d.Annotations)
			}
		}
		t.Log(all[0].Annotations["summary"])
	}
	await(`fabric_port_cable_info{device="rxe0", port="1", switch="leaf-r1-0", switch_port="swp17", source="lldp"}`)
	await(`fabric_port_healthy == 1`)
	a.MustRun(t, "timeout 120 sh -c 'until lldpcli -u /run/leaf.socket show neighbors | grep -q eth0; do sleep 0.5; done'")

	mend := a.MustInject(t, 0, lab.LossIn(lab.RDMATraffic, 20))
	delivered("FabricPortLoss", "swp17", `[\d.]+% of pings lost`)
	mend()

	// lldpd forgets the neighbour of a link that is down, and the inventory is taken again meanwhile.
	a.MustRun(t, `ip -n leaf link set swp17 down; timeout 120 sh -c 'while lldpcli show neighbors | grep -q swp17; do sleep 0.5; done'; systemctl start `+inventory)
	taken := time.Now()
	await(fmt.Sprint(`ALERTS{alertname="FabricPortDown"} and on () time() - fabric_inventory_age_seconds > `, taken.Unix()-5, ` and on () fabric_port_up == 0`))
	delivered("FabricPortDown", "swp17", "down since")
	history, err := m.QueryRange(t.Context(), `ALERTS_FOR_STATE{alertname="FabricPortDown", peer="a"}`, started, time.Second)
	if must(t, err); len(history) != 1 || history[0].Values[0].Value != history[0].Values[len(history[0].Values)-1].Value {
		t.Errorf("FabricPortDown has not fired just once: %v", history)
	}

	a.MustRun(t, `echo a,rxe0,leaf-r1-0,swp17 >>/etc/fabric_exporter/cables.csv
		ip -n leaf link set swp17 name swp18 address 02:00:00:00:00:18; ip -n leaf link set swp18 up
		`+hears("swp18")+"systemctl start "+inventory)
	delivered("FabricMiswired", "swp18", `miswired\. The map says leaf-r1-0 swp17\.$`)
	must(t, m.CheckRules(t.Context()))

	// veth has no module, which the kernel says only to one who has the right to ask.
	contains(t, a.MustRun(t, "cat /run/fabric_exporter/inventory.json"), "The kernel gives no data on the module in eth0", "!CAP_")
	contains(t, a.MustRun(t, "setpriv --reuid fabric_exporter --regid fabric_exporter --clear-groups fabric_exporter inventory --json"), "without CAP_NET_ADMIN", "lldpcli")
}
