package ports

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// Trees from real hosts, which are not part of the repository.
const outside = "../../../shared/data"

func realTree(t *testing.T, name string) (root string, s scraped) {
	root = filepath.Join(outside, "sysfs", name)
	if _, err := os.Stat(root); err != nil {
		t.Skip("the real trees are not here")
	}
	return root, scrape(t, New(quiet, Options{Sysfs: root})).succeeded()
}

func TestRealTreesScrapeWhole(t *testing.T) {
	for _, name := range []string{"procfs-hfi1-mlx4-mlx5", "node_exporter-i40iw-mlx4", "gpud-h100-mlx5"} {
		t.Run(name, func(t *testing.T) {
			root, s := realTree(t, name)
			files, _ := filepath.Glob(root + "/class/infiniband/*/ports/*/*counters*/*")
			for _, file := range files {
				parts := strings.Split(strings.TrimPrefix(file, root+"/class/infiniband/"), "/")
				port, stat := `{device="`+parts[0]+`",port="`+parts[2]+`"`, `,stat="`+parts[4]+`"}`
				s.has("fabric_port_up"+port+"}", 1)
				content, _ := os.ReadFile(file)
				switch value, err := strconv.ParseFloat(strings.TrimSpace(string(content)), 64); {
				case err != nil:
					s.lacks(port + stat)
				case parts[4] == "lifespan":
					s.has("fabric_port_stat_value"+port+stat, value)
				default:
					s.has("fabric_port_stat_total"+port+stat, value)
				}
			}
			if len(files) < 50 {
				t.Errorf("only %d counters", len(files))
			}
		})
	}
}

func TestRealConnectX7(t *testing.T) {
	_, s := realTree(t, "gpud-h100-mlx5")
	s.has(series("rate_bytes_per_second", "mlx5_0"), 50e9)
	s.has(series("stat_saturated", "mlx5_0", "excessive_buffer_overrun_errors"), 1)
	s.has(series("stat_saturated", "mlx5_0", "link_downed"), 0)
	s.has(series("stat_saturated", "mlx5_1", "link_downed"), 1)
}

func TestAgreesWithNodeExporter(t *testing.T) {
	_, s := realTree(t, "node_exporter-i40iw-mlx4")
	expected, err := os.ReadFile(outside + "/expected/node_exporter-i40iw-mlx4.prom")
	if err != nil {
		t.Fatal(err)
	}
	common := map[string]string{
		"state_id": "state", "physical_state_id": "physical_state", "rate_bytes_per_second": "rate_bytes_per_second",
		"link_downed_total": "link_downs_total", "link_error_recovery_total": "link_recoveries_total",
		"port_data_received_bytes_total": "receive_bytes_total", "port_data_transmitted_bytes_total": "transmit_bytes_total",
		"port_packets_received_total": "receive_packets_total", "port_packets_transmitted_total": "transmit_packets_total",
		"port_discards_received_total": "receive_discards_total", "port_discards_transmitted_total": "transmit_discards_total",
		"port_errors_received_total": "receive_errors_total",
	}
	raw := strings.NewReplacer(
		"legacy_data_received_bytes", "port_rcv_data_64", "legacy_data_transmitted_bytes", "port_xmit_data_64",
		"legacy_packets_received", "port_rcv_packets_64", "legacy_packets_transmitted", "port_xmit_packets_64", "legacy_", "port_",
		"packets_received", "rcv_packets", "packets_transmitted", "xmit_packets", "transmit_wait", "xmit_wait",
		"constraint_errors_received", "rcv_constraint_errors", "constraint_errors_transmitted", "xmit_constraint_errors", "_total", "")
	for theirs, value := range parseSeries(t, string(expected)) {
		name, labels, _ := strings.Cut(strings.TrimPrefix(theirs, "node_infiniband_"), "{")
		switch {
		case name == "node_scrape_collector_success":
		case name == "info":
			want := strings.NewReplacer("board_id", "board", `,firmware_version`, `,.*firmware`, `,hca_type`, `,.*model`, "}", "").Replace(labels)
			if !regexp.MustCompile("fabric_port_info{" + want).MatchString(s.text) {
				t.Errorf("nothing like %s", theirs)
			}
		case common[name] != "":
			s.has("fabric_port_"+common[name]+"{"+labels, value)
		default:
			if strings.Contains(name, "_bytes") {
				value /= 4 // raw counters stay in words
			}
			s.has("fabric_port_stat_total{"+strings.TrimSuffix(labels, "}")+`,stat="`+raw.Replace(name)+`"}`, value)
		}
	}
}
