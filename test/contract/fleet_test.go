package contract_test

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/links"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
	"github.com/fabric-exporter/fabric_exporter/internal/fleet"
)

// fleetFamilies has every metric of the fleet command.
func fleetFamilies(t *testing.T) []*dto.MetricFamily {
	view := &fleet.View{
		Suspects:  []fleet.Suspect{{Kind: fleet.OfSwitch, Switch: "spine1", Links: []fleet.Link{{From: "leaf1", To: "spine1"}}}},
		Explained: []fabric.Endpoint{{Host: "a", Device: "d", Port: 1}},
		Sight:     links.Sight{Legs: 2, Untraced: map[paths.Untraced]int{paths.Off: 1}},
	}
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(fleet.Collector(func() *fleet.View { return view }))
	families, err := registry.Gather()
	must(t, err)
	return families
}
