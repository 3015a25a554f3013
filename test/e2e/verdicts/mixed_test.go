package verdicts_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/product"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

// mixed runs four hosts, of which the last few are of the first release.
func mixed(t *testing.T, old int) (current, first fleet) {
	t.Helper()
	program := product.FirstRelease(t)
	f := start(t, 4, pings+"limits: {bandwidth_duty: 1, bandwidth_burst: 1h}\n", func(m *rig.Member) {
		if m.N > 4-old {
			m.Program = program
		}
	})
	current, first = f[:4-old], f[4-old:]
	current.awaitHealth(t)
	for _, n := range first {
		rig.Await(t, n.URL("/metrics"), "three pairs", func(m rig.Metrics) bool { return m.Sum("fabric_probe_success") == 3 })
	}
	return current, first
}

func TestEveryProbePassesBetweenTheTwoReleases(t *testing.T) {
	current, first := mixed(t, 2)
	for _, ends := range [][2]*rig.Node{{current[0], first[0]}, {first[0], current[0]}} {
		for _, test := range spec.Tests() {
			for _, transport := range test.Transports() {
				if transport == spec.RDSSocket || transport == spec.OFI { // the lab has those
					continue
				}
				query := fmt.Sprintf("/probe?format=json&iterations=8&timeout=60s&target=%s&test=%s&transport=%s", ends[1].Address, test, transport)
				// A probe that is starved of a core says busy, which is no verdict.
				var r rig.Result
				rig.Eventually(t, func() (bool, string) {
					_, body, _ := rig.Fetch(ends[0].URL(query)) // without a body there is no result
					r = rig.Results(t, body)[0]
					return r.Reason != spec.Busy, r.Line
				})
				r.Passed(t)
			}
		}
	}
	for _, n := range slices.Concat(current, first) {
		morePings(t, n, 100)
		m := scrape(t, n)
		rig.Equal(t, "the faults and losses of "+n.Host.Name(), m.Sum("fabric_port_probe_failures_total")+m.Sum("fabric_probe_pings_lost_total"), 0)
	}
	current.awaitHealth(t)
	current.neverBlamed(t)
}

func TestALossyPortIsFoundOnAnOldHost(t *testing.T) {
	current, first := mixed(t, 1)
	first[0].Host.Port().SetFaults(standin.In, standin.Faults{DropShare: 0.05})
	var reports []fabric.Report
	for _, n := range current {
		awaitWitness(t, n, first[0], fabric.Loss)
		reports = append(reports, rig.Report(t, n.URL("")))
	}
	suspects := fabric.Blame(reports)
	if len(suspects) != 1 || fmt.Sprint(suspects[0].Ports) != "[gpu004 mlx5_0/1]" || suspects[0].Direction != fabric.Unknown {
		t.Errorf("the suspects are %+v", suspects)
	}
	current.neverBlamed(t)
}

func TestALossyPortIsFoundAmongOldPeers(t *testing.T) {
	current, _ := mixed(t, 3)
	current[0].Host.Port().SetFaults(standin.Out, standin.Faults{DropShare: 0.05})
	awaitFault(t, current[0], fabric.Loss, fabric.Unknown)
	m := scrape(t, current[0])
	rig.Equal(t, "the pings with a direction", m.Sum("fabric_port_pings_total")-m.Sum("fabric_port_pings_total", "direction=unknown"), 0)
}
