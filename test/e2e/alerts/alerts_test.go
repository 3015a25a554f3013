// Package alerts_test breaks the ports of real daemons on the stand-in device, and reads what real servers make of it with the project's rules.
package alerts_test

import (
	"flag"
	"fmt"
	"maps"
	"net"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/dashboards"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/monitor"
	"github.com/fabric-exporter/fabric_exporter/test/product"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

var scrape = flag.Duration("scrape", 0, "use the shipped timings with this scrape interval, in place of quick ones. With -v it prints the times to each alert")

const (
	hosts = 9 // so that each port has the default of 8 peers
	pings = "modules: {ping: {test: ping, interval: 100ms}}"
)

func timings() dashboards.Timings {
	if *scrape == 0 {
		return monitor.Quick()
	}
	t := dashboards.Shipped()
	t.Scrape, t.Evaluation = *scrape, min(*scrape, t.Evaluation)
	return t
}

type fleet struct {
	rig.Cluster
	nodes []*rig.Node
}

// start runs hosts with one port each, until all are healthy. The last is of the first release.
func start(t *testing.T) fleet {
	t.Helper()
	t.Parallel()
	f := fleet{Cluster: rig.NewCluster(t)}
	for n := 1; n <= hosts; n++ {
		m := rig.Member{N: n, Listed: hosts, Devices: rig.Rails(1), Config: pings}
		if n == hosts {
			m.Program = product.FirstRelease(t)
		}
		f.nodes = append(f.nodes, f.Start(m))
	}
	for _, n := range f.nodes[:hosts-1] {
		rig.AwaitReport(t, n.URL(""), "health", rig.AllHealthy)
	}
	return f
}

func (f fleet) targets() (targets []monitor.Target) {
	for _, n := range f.nodes {
		targets = append(targets, monitor.Target{Address: n.Address})
	}
	return targets
}

func await(t *testing.T, m *monitor.Monitor, expr string) {
	t.Helper()
	rig.Eventually(t, func() (bool, string) {
		result, err := m.Query(t.Context(), expr)
		return err == nil && len(result) > 0, fmt.Sprint(expr, " ", err)
	})
}

// outcome follows the alerts about the fabric that one monitor raises, by name and host.
type outcome struct {
	monitor   *monitor.Monitor
	fired     map[string]time.Time
	delivered map[string]monitor.Delivery
}

func follow(m *monitor.Monitor) *outcome {
	return &outcome{m, map[string]time.Time{}, map[string]monitor.Delivery{}}
}

func (o *outcome) look(t *testing.T) {
	t.Helper()
	alerts, err := o.monitor.Alerts(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, a := range alerts {
		if key := a.Name() + " " + a.Labels["peer"]; a.Labels["component"] == "fabric" && o.fired[key].IsZero() {
			o.fired[key] = time.Now()
		}
	}
	for _, d := range o.monitor.Delivered() {
		if key := d.Name() + " " + d.Labels["peer"]; d.Labels["component"] == "fabric" && o.delivered[key].At.IsZero() {
			o.delivered[key] = d
		}
	}
}

// awaitDelivery wants these alerts to reach the receiver, each with a summary that matches, and no others.
func awaitDelivery(t *testing.T, broken time.Time, want map[string]string, monitors map[string]*monitor.Monitor) {
	t.Helper()
	outcomes := map[string]*outcome{}
	for name, m := range monitors {
		outcomes[name] = follow(m)
	}
	rig.Eventually(t, func() (bool, string) {
		var missing []string
		for name, o := range outcomes {
			o.look(t)
			for key := range want {
				if o.delivered[key].At.IsZero() {
					missing = append(missing, fmt.Sprint(name, " lacks ", key, ", and has ", slices.Sorted(maps.Keys(o.fired))))
				}
			}
		}
		return missing == nil, strings.Join(missing, "\n")
	})
	for name, o := range outcomes {
		for key, d := range o.delivered {
			summary := d.Annotations["summary"]
			if want[key] == "" || !regexp.MustCompile(want[key]).MatchString(summary) || d.Labels["since"] != "" {
				t.Errorf("%s delivers %s: %s %v", name, key, summary, d.Labels)
			}
			t.Logf("%s: %s fired after %.1f s and was delivered after %.1f s: %s", name, key, o.fired[key].Sub(broken).Seconds(), d.At.Sub(broken).Seconds(), summary)
		}
	}
}

const (
	since       = `since \d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC\.`
	place       = ` mlx5_0/1 \([^)]+\): `
	inboundLoss = `^gpu002` + place + `[\d.]{1,3}% of pings lost inbound ` + since + `$`
)

func TestFaultsReachTheReceiverWithEitherProfile(t *testing.T) {
	f := start(t)
	full := monitor.New(t, monitor.Options{Targets: f.targets(), Timings: timings()})
	lean := monitor.New(t, monitor.Options{Targets: f.targets(), Timings: timings(), Lean: true})
	monitors := map[string]*monitor.Monitor{"full": full, "lean": lean}
	for _, m := range monitors {
		await(t, m, fmt.Sprint("count(fabric:host:info) == ", hosts))
	}

	broken := time.Now()
	f.nodes[0].Host.Port().Down()
	f.nodes[1].Host.Port().SetFaults(standin.In, standin.Faults{DropShare: 0.05})
	f.nodes[2].Host.Port().SetFaults(standin.Out, standin.Faults{DropAll: true})
	f.nodes[hosts-1].Host.Port().SetFaults(standin.In, standin.Faults{DropShare: 0.2})
	awaitDelivery(t, broken, map[string]string{
		"FabricPortDown gpu001":   `^gpu001` + place + `down ` + since,
		"FabricPortLoss gpu002":   inboundLoss,
		"FabricPortSilent gpu003": `^gpu003` + place + `active, but all pings lost outbound ` + since + `$`,
		"FabricPortLoss gpu009":   `^gpu009` + place + `.* of pings lost .* Its peers report this\.$`,
	}, monitors)
	for _, m := range monitors {
		if err := m.CheckRules(t.Context()); err != nil {
			t.Error(err)
		}
	}

	// An alert is back as soon as its rule has been evaluated.
	if err := lean.Restart(t.Context(), timings().Scrape*4/3); err != nil {
		t.Fatal(err)
	}
	restarted := time.Now()
	rig.Eventually(t, func() (bool, string) {
		firing, err := lean.Firing(t.Context())
		back := slices.ContainsFunc(firing, func(labels map[string]string) bool {
			return labels["alertname"] == "FabricPortLoss" && labels["peer"] == "gpu002"
		})
		return back, fmt.Sprint(firing, err)
	})
	t.Logf("after Prometheus was down for %s, the alert was back in %.1f s", timings().Scrape*4/3, time.Since(restarted).Seconds())
}

func TestOtherRulersNameALossyPort(t *testing.T) {
	f := start(t)
	root, err := product.Root()
	if err != nil {
		t.Fatal(err)
	}
	oldRules, err := exec.CommandContext(t.Context(), "git", "-C", root, "show", product.FirstReleaseCommit+":dashboards/prometheus/rules.yml").Output()
	if err != nil {
		t.Fatal(err)
	}
	// Only its waits are cut.
	oldRules = []byte(strings.NewReplacer("interval: 30s", "interval: 2s", "[2m]", "[16s]", "for: 3m", "for: 4s").Replace(string(oldRules)))
	old := monitor.New(t, monitor.Options{Targets: f.targets(), Rules: oldRules})

	var addresses []string
	for _, n := range f.nodes {
		addresses = append(addresses, n.Address)
	}
	own, _, _ := net.SplitHostPort(f.Address(hosts + 1))
	victoria := monitor.Sharded(t, own, addresses)
	await(t, victoria, fmt.Sprint(`count(fabric:host:info{ruler="vmalert"}) == `, hosts))

	broken := time.Now()
	f.nodes[1].Host.Port().SetFaults(standin.In, standin.Faults{DropShare: 0.05})
	awaitDelivery(t, broken, map[string]string{"FabricPortLoss gpu002": inboundLoss}, map[string]*monitor.Monitor{"vmalert": victoria})
	awaitDelivery(t, broken, map[string]string{"FabricPortLoss gpu002": "^gpu002 mlx5_0/1 loses"}, map[string]*monitor.Monitor{"the first release's rules": old})
}
