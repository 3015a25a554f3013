//go:build lab

package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
)

// absent says why the lab has nothing for a query that holds this text.
var absent = map[string]string{
	"fabric_port_transmit_bytes_total":            "Soft-RoCE counts no bytes",
	"fabric_port_receive_bytes_total":             "Soft-RoCE counts no bytes",
	"fabric_device_pcie_width_lanes":              "Soft-RoCE has no PCIe link",
	"fabric_port_physical_errors_total":           "Soft-RoCE has no physical layer",
	"fabric_port_receive_errors_total":            "Soft-RoCE has no physical layer",
	"fabric_port_transmit_discards_total":         "Soft-RoCE counts no discards",
	"fabric_port_receive_discards_total":          "Soft-RoCE counts no discards",
	"fabric_port_ecn_marked_packets_total":        "Soft-RoCE has no congestion control",
	"fabric_port_cnps_received_total":             "Soft-RoCE has no congestion control",
	"fabric_port_pause_frames_total":              "virtio has no pause frames",
	"fabric_port_all_pause_frames_total":          "virtio has no pause frames",
	"fabric_port_fec_uncorrectable_blocks_total":  "virtio has no physical layer",
	"fabric_port_crc_errors_total":                "virtio has no physical layer",
	"fabric_port_bit_error_ratio":                 "virtio has no physical layer",
	"fabric_port_module_receive_power_watts":      "virtio has no module",
	"fabric_port_switch_errors_total":             "the lab has no InfiniBand switch",
	"fabric_port_cable_info":                      "the drill has no cable map and no inventory",
	`peer=""`:                                     "the drill's alerts all name a host",
	"unless on (address) fabric:rds_address:info": "each of the drill's addresses has an exporter",
	"fabric_port_pfc_frames_total":                "virtio has no pause frames",
	"fabric:pair:unexplained":                     "one port explains each of the drill's faults",
	"label_values(fabric:host:info, rack)":        "the drill's hosts have no racks",
}

type dashboard struct {
	Templating struct{ List []variable }
	Panels     []struct {
		Title   string
		Targets []struct{ Expr string }
	}
}

type variable struct {
	Name, Type, Query, Regex, AllValue string
	IncludeAll                         bool
}

var (
	placeholder = regexp.MustCompile(`\$[a-z_]+`)
	labelValues = regexp.MustCompile(`^label_values\((.*), (\w+)\)$`)
	queryResult = regexp.MustCompile(`^query_result\((.*)\)$`)
)

// viewer does what Grafana would with one dashboard, over the whole time of the drill.
type viewer struct {
	*testing.T
	fleet  *fleet
	values map[string]string
}

func (v viewer) query(title, expr string) model.Matrix {
	expr = placeholder.ReplaceAllStringFunc(expr, func(name string) string {
		value, ok := v.values[name[1:]]
		if !ok {
			v.Errorf("%s: %s has no value", title, name)
		}
		return value
	})
	result, err := v.fleet.views[0].QueryRange(v.Context(), expr, v.fleet.started, time.Second)
	if err != nil {
		v.Errorf("%s: %v", title, err)
	}
	return result
}

func (v viewer) expectData(title, expr string, found int) {
	if found > 0 {
		return
	}
	for text, reason := range absent {
		if strings.Contains(expr, text) {
			v.Logf("%s has no data: %s", title, reason)
			return
		}
	}
	v.Errorf("%s has no data: %s", title, expr)
}

func (v viewer) resolve(variable variable, host string) {
	var options []string
	if match := labelValues.FindStringSubmatch(variable.Query); match != nil {
		for _, series := range v.query(variable.Name, match[1]) {
			if value := series.Metric[model.LabelName(match[2])]; value != "" {
				options = append(options, string(value))
			}
		}
	} else if match := queryResult.FindStringSubmatch(variable.Query); match != nil {
		for _, series := range v.query(variable.Name, match[1]) {
			if found := regexp.MustCompile(strings.Trim(variable.Regex, "/")).FindStringSubmatch(series.Metric.String()); found != nil {
				options = append(options, found[1])
			}
		}
	}
	v.expectData("the variable "+variable.Name, variable.Query, len(options))
	switch {
	case variable.AllValue != "":
		v.values[variable.Name] = variable.AllValue
	case variable.IncludeAll:
		v.values[variable.Name] = "(" + strings.Join(options, "|") + ")"
	case variable.Name == "host" && slices.Contains(options, host):
		v.values[variable.Name] = host
	case len(options) > 0:
		// A peer goes by its address and port until it has told its name, which is the shorter.
		v.values[variable.Name] = slices.MinFunc(options, func(a, b string) int { return len(a) - len(b) })
	}
}

// checkDashboards runs every variable's and panel's query of the committed dashboards, for a host that had a fault.
func checkDashboards(t *testing.T, f *fleet, host string) {
	files, err := filepath.Glob("../../dashboards/grafana/*.json")
	if err != nil || len(files) == 0 {
		t.Fatalf("no dashboards: %v", err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			var d dashboard
			if err := json.Unmarshal(text, &d); err != nil {
				t.Fatal(err)
			}
			v := viewer{t, f, map[string]string{"__rate_interval": "12s"}}
			for _, variable := range d.Templating.List {
				if variable.Type == "query" {
					v.resolve(variable, host)
				}
			}
			for _, panel := range d.Panels {
				for _, target := range panel.Targets {
					v.expectData(panel.Title, target.Expr, len(v.query(panel.Title, target.Expr)))
				}
			}
		})
	}
}
