package ports

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/fabric-exporter/fabric_exporter/internal/sysfs/sysfstest"
)

// connectX7 builds a host with the files that mlx5 gives eight InfiniBand ports.
func connectX7(b *testing.B) sysfstest.Tree {
	counters := map[string]string{
		"counters": `VL15_dropped excessive_buffer_overrun_errors link_downed link_error_recovery local_link_integrity_errors
			multicast_rcv_packets multicast_xmit_packets port_rcv_constraint_errors port_rcv_data port_rcv_errors port_rcv_packets
			port_rcv_remote_physical_errors port_rcv_switch_relay_errors port_xmit_constraint_errors port_xmit_data port_xmit_discards
			port_xmit_packets port_xmit_wait symbol_error unicast_rcv_packets unicast_xmit_packets`,
		"hw_counters": `duplicate_request implied_nak_seq_err lifespan local_ack_timeout_err out_of_buffer out_of_sequence packet_seq_err
			req_cqe_error req_cqe_flush_error req_remote_access_errors req_remote_invalid_request resp_cqe_error resp_cqe_flush_error
			resp_local_length_error resp_remote_access_errors rnr_nak_retry_err roce_adp_retrans roce_adp_retrans_to roce_slow_restart
			roce_slow_restart_cnps roce_slow_restart_trans rx_atomic_requests rx_dct_connect rx_icrc_encapsulated rx_read_requests rx_write_requests`,
	}
	tree := sysfstest.New(b, "")
	for i := range 8 {
		tree.Add(fmt.Sprintf(`
			class/net/ib%[1]d/mtu = 4092
			[devices/0000:1%[1]d:00.0]
			driver -> ../mlx5_core
			numa_node = 0
			current_link_speed = 32.0 GT/s PCIe
			max_link_speed = 32.0 GT/s PCIe
			current_link_width = 16
			max_link_width = 16
			net/ib%[1]d/dev_port = 0
			[class/infiniband/mlx5_%[1]d]
			device -> ../../../devices/0000:1%[1]d:00.0
			fw_ver = 28.41.1000
			board_id = MT_0000000001
			hca_type = MT4129
			node_guid = 0000:0000:0000:000%[1]d
			ports/1/state = 4: ACTIVE
			ports/1/phys_state = 5: LinkUp
			ports/1/link_layer = InfiniBand
			ports/1/rate = 400 Gb/sec (4X NDR)`, i))
		for folder, names := range counters {
			for n, name := range strings.Fields(names) {
				tree.Write(portFile(fmt.Sprint("mlx5_", i), folder+"/"+name), fmt.Sprintln(n*n*1234567))
			}
		}
	}
	return tree
}

func startNodeExporter(b *testing.B, root string) (url string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	address := listener.Addr().String()
	listener.Close()
	peer := exec.CommandContext(b.Context(), "prometheus-node-exporter", "--collector.disable-defaults", "--collector.infiniband",
		"--web.disable-exporter-metrics", "--path.sysfs="+root, "--web.listen-address="+address)
	if err := peer.Start(); err != nil {
		b.Fatalf("%v: install Debian's prometheus-node-exporter", err)
	}
	b.Cleanup(func() { _ = peer.Wait() })
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil {
			conn.Close()
			return "http://" + address + "/metrics"
		}
	}
	b.Fatal("prometheus-node-exporter did not start")
	return ""
}

// BenchmarkAgainstNodeExporter scrapes both over HTTP in alternation, and
// compares their median times for each series. The ratio should be at most 1.
func BenchmarkAgainstNodeExporter(b *testing.B) {
	root := connectX7(b).Root
	c, registry := New(quiet, Options{Sysfs: root}), prometheus.NewRegistry()
	registry.MustRegister(unchecked(func(ch chan<- prometheus.Metric) {
		if err := c.Update(b.Context(), ch); err != nil {
			b.Error(err)
		}
	}))
	ours := httptest.NewServer(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	defer ours.Close()
	urls := [2]string{ours.URL, startNodeExporter(b, root)}

	client := &http.Client{Transport: &http.Transport{DisableCompression: true}}
	defer client.CloseIdleConnections()
	get := func(url string) []byte {
		response, err := client.Get(url)
		if err != nil {
			b.Fatal(err)
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err != nil || !strings.Contains(string(body), `device="mlx5_7"`) {
			b.Fatalf("%s: %v\n%s", url, err, body)
		}
		return body
	}
	var times [2][]time.Duration
	for b.Loop() {
		for i, url := range urls {
			start := time.Now()
			get(url)
			times[i] = append(times[i], time.Since(start))
		}
	}
	var perSeries [2]float64
	for i, who := range []string{"ours", "peer"} {
		slices.Sort(times[i])
		count := float64(len(parseSeries(b, string(get(urls[i])))))
		perSeries[i] = float64(times[i][len(times[i])/2]) / count
		b.ReportMetric(count, who+"-series")
		b.ReportMetric(perSeries[i], who+"-ns/series")
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(perSeries[0]/perSeries[1], "ratio")
}
