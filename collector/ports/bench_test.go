package ports

import (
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
	root := sysfstest.ConnectX7(b, 8).Root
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
