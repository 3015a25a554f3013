//go:build lab

// Package linklab_test breaks links between real Linux routers, under two daemons on Soft-RoCE.
package linklab_test

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/lab"
	"github.com/fabric-exporter/fabric_exporter/test/monitor"
	"github.com/fabric-exporter/fabric_exporter/test/product"
)

// The daemons ping and trace faster than by default, to stand in for a rack of hosts.
const config = lab.RoutedConfig + `peers: {static: [a, b]}
exclude_devices: [rxe0]
modules: {ping: {test: ping, interval: 25ms}}
paths: {trace: true, interval: 50ms}
`

// unprivileged runs a command as nobody.
const unprivileged = "setpriv --reuid 65534 --regid 65534 --clear-groups "

type bed struct {
	routers *lab.Routers
	a, b    *lab.Guest
	fleet   *rig.Daemon
	monitor *monitor.Monitor
	// broken has every link that has been made to lose so far.
	broken []lab.RouterLink
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// One boot serves all, in an order.
func TestLinksBetweenRealRouters(t *testing.T) {
	program := product.Path(t)
	l := lab.New(t, lab.Options{Hosts: 3, Rails: 2, RDS: lab.RDSNone})
	routers, err := l.Route(t.Context())
	must(t, err)
	b := &bed{routers: routers, a: l.Guest("a"), b: l.Guest("b")}
	args := []string{"--interval", "1s", "--routers.file", rig.WriteFile(t, filepath.Join(t.TempDir(), "routers.csv"), lab.RouterNames())}
	var targets []monitor.Target
	for _, g := range []*lab.Guest{b.a, b.b} {
		must(t, g.Put(t.Context(), program))
		g.MustWriteFile(t, "/run/daemon.yml", config)
		g.MustStart(t, "exec "+unprivileged+"fabric_exporter --config.file /run/daemon.yml")
		address := strings.TrimPrefix(g.URL(), "http://")
		args, targets = append(args, "--peer", address), append(targets, monitor.Target{Address: address, Labels: map[string]string{"instance": g.Name()}})
	}
	b.fleet = rig.ServeFleet(t, args...)
	b.monitor = monitor.New(t, monitor.Options{Targets: append(targets, monitor.Target{Address: b.fleet.Address, Job: "fabric_fleet"}), Lean: true})
	rig.Await(t, b.fleet.URL("/metrics"), "all paths", func(m rig.Metrics) bool { return m.Is(64, "fabric_fleet_flows", "traced=true") })

	t.Run("a link drops everything", func(t *testing.T) { b.breakAndMend(t, "leaf1", 100, 0, fabric.NoAnswer, 0.8, 1) })
	t.Run("a link drops 5%", func(t *testing.T) { b.breakAndMend(t, "spine", 5, 0, fabric.Loss, 0.02, 0.1) })
	t.Run("a link drops large packets, and then the routes change", b.largePacketsAndNewRoutes)

	// Every round counts, and not only those that a wait happened to see.
	for _, match := range regexp.MustCompile(`msg="A (?:link|switch) is at fault" \w+=("[^"]*"|\S+)`).FindAllStringSubmatch(b.fleet.Output(), -1) {
		if !slices.ContainsFunc(b.broken, func(l lab.RouterLink) bool { return strings.Contains(match[1], l.String()) }) {
			t.Errorf("%s was named, and only %v were broken", match[1], b.broken)
		}
	}
}

// crossings returns, for each address, the legs whose paths have it.
func (b *bed) crossings(t *testing.T) map[paths.Hop][]string {
	legs := map[paths.Hop][]string{}
	for _, g := range []*lab.Guest{b.a, b.b} {
		for _, p := range rig.JSON[paths.Report](t, g.URL()+"/api/v1/flows").Flows.Paths {
			for _, hop := range p.Path.Hops() {
				legs[hop] = append(legs[hop], fmt.Sprint(g.Name(), p.Leg))
			}
		}
	}
	return legs
}

// choose takes the busiest link from some routers that has not been broken yet, and whose flows do not all go on over one other link.
func (b *bed) choose(t *testing.T, from string) (chosen lab.RouterLink) {
	legs, most := b.crossings(t), 0
	for _, l := range lab.RouterLinks() {
		own := legs[paths.Hop(l.Ingress.String())]
		twin := slices.ContainsFunc(lab.RouterLinks(), func(other lab.RouterLink) bool {
			theirs := legs[paths.Hop(other.Ingress.String())]
			shared := slices.DeleteFunc(slices.Clone(own), func(leg string) bool { return !slices.Contains(theirs, leg) })
			return other != l && 4*len(shared) > 3*len(own)
		})
		if strings.HasPrefix(l.From, from) && !twin && !slices.Contains(b.broken, l) && len(own) > most {
			chosen, most = l, len(own)
		}
	}
	if most == 0 {
		t.Fatalf("no link from %s will do: %v", from, legs)
	}
	b.broken = append(b.broken, chosen)
	return chosen
}

func (b *bed) drop(t *testing.T, link lab.RouterLink, percent float64, over int) (mend func()) {
	undo, err := b.routers.Drop(t.Context(), link, percent, over)
	must(t, err)
	mend = func() { must(t, undo(context.Background())) }
	t.Cleanup(mend)
	return mend
}

func (b *bed) breakAndMend(t *testing.T, from string, percent float64, over int, cause fabric.Cause, least, most float64) {
	link := b.choose(t, from)
	mend := b.drop(t, link, percent, over)
	b.awaitNamed(t, link, cause, least, most)
	mend()
	rig.Await(t, b.fleet.URL("/metrics"), "the repair", func(m rig.Metrics) bool { return len(m.Values("fabric_link_fault")) == 0 })
}

// awaitNamed wants exactly one link named: in the metrics, on the page and in an alert.
func (b *bed) awaitNamed(t *testing.T, link lab.RouterLink, cause fabric.Cause, least, most float64) {
	start := time.Now()
	ends := []string{"from=" + link.From, "from_port=" + link.FromPort, "to=" + link.To, "to_port=" + link.ToPort}
	// Light loss must last for over a minute, which leaves too little of one wait.
	if cause == fabric.Loss {
		time.Sleep(time.Minute)
	}
	rig.Await(t, b.fleet.URL("/metrics"), link.String(), func(m rig.Metrics) bool {
		loss := m.Sum("fabric_link_fault", ends...)
		return loss >= least && loss <= most && len(m.Values("fabric_link_fault")) == 1 && len(m.Values("fabric_link_fault_start_timestamp_seconds", "cause="+string(cause))) == 1
	})
	t.Logf("%s was named after %s", link, time.Since(start).Round(time.Second))
	rig.Eventually(t, func() (bool, string) {
		_, page, err := rig.Fetch(b.fleet.URL("/"))
		must(t, err)
		return strings.Contains(page, "<h2>One link is at fault: "+link.String()+"</h2>"), page[strings.Index(page, "<main>"):]
	})
	// The daemons' own alerts, which blame their two ports, give way to it.
	summary := strings.Replace(link.String(), "→", "->", 1) + ": "
	rig.Eventually(t, func() (bool, string) {
		alerts, err := b.monitor.Alerts(t.Context())
		must(t, err)
		shown := slices.DeleteFunc(alerts, func(a monitor.Alert) bool { return a.Inhibited() })
		return len(shown) == 1 && shown[0].Name() == "FabricLinkLoss" && strings.HasPrefix(shown[0].Annotations["summary"], summary), fmt.Sprint(shown)
	})
}

func (b *bed) largePacketsAndNewRoutes(t *testing.T) {
	link := b.choose(t, "leaf")
	b.drop(t, link, 100, 500)
	b.awaitNamed(t, link, fabric.MTU, 0.4, 0.6)
	b.traceByHand(t, link)

	// The flows that lose are now others, whose held paths lead over sound links.
	ingress := paths.Hop(link.Ingress.String())
	before := b.crossings(t)[ingress]
	for i, router := range []string{"leaf1", "leaf2", "spine1", "spine2"} {
		must(t, b.routers.Rehash(t.Context(), router, 1000+i))
	}
	rig.Until(t, "new paths", func() bool { return !slices.Equal(b.crossings(t)[ingress], before) })
	time.Sleep(3 * paths.Slice) // the loss on the old paths is no longer recent
	b.awaitNamed(t, link, fabric.MTU, 0.4, 0.6)
}

// traceByHand shows that traces take the pings' own paths, over IPv4 and IPv6: a leg loses exactly if its trace crosses the link.
func (b *bed) traceByHand(t *testing.T, link lab.RouterLink) {
	const command = unprivileged + "fabric_exporter probe b --trace --config.file /run/daemon.yml --iterations 64 "
	octets := link.Ingress.As4()
	index := strings.TrimSpace(b.a.MustRun(t, "cd /sys/class/infiniband/rxe1/ports/1/gids; grep -ls '^2001:0db8' [0-9]"))
	for options, ingress := range map[string]string{"": link.Ingress.String(), "--gid-index " + index: fmt.Sprintf("2001:db8:19:%d::%d", octets[2], octets[3])} {
		output := b.a.MustRun(t, command+options+" --json || [ $? = 1 ]")
		var result struct {
			Traces []struct {
				Sent, Lost int
				Hops       []string
			}
		}
		must(t, json.Unmarshal([]byte(output), &result))
		rig.Equal(t, "the number of legs", len(result.Traces), 32)
		for _, leg := range result.Traces {
			// A leg whose pings a stall has voided shows nothing.
			if len(leg.Hops) != 3 || (leg.Sent == 4 && slices.Contains(leg.Hops, ingress) != (leg.Lost > 0)) {
				t.Errorf("with %s broken, a leg is %+v in %s", ingress, leg, output)
			}
		}
	}
	table := b.a.MustRun(t, command+"--flows 2 || [ $? = 1 ]")
	if !regexp.MustCompile(`(?m)^FLOW +WAY +LOST +HOPS\n0 +out +\d+ of \d+ +198\.18\.1\.1 198\.19\.1\d+\.2 198\.19\.2\d+\.1\n0 +back +\d+ of \d+ +198\.18\.2\.1 `).MatchString(table) {
		t.Errorf("the table is:\n%s", table)
	}
	t.Log(table)
}
