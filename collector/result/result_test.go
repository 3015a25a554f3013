package result_test

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/fabric-exporter/fabric_exporter/collector/result"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func TestSeries(t *testing.T) {
	var samples []time.Duration
	for i := range 100 {
		samples = append(samples, time.Duration(i+1)*time.Second)
	}
	for name, c := range map[string]struct {
		result spec.Result
		labels prometheus.Labels
		want   string
	}{
		"latency": {
			result: spec.Result{
				Spec: spec.Spec{Test: spec.ReadLat, Transport: spec.RC}, Peer: "b", Size: 8, Elapsed: time.Second, Timeout: 5 * time.Second,
				Route:  spec.Route{Device: "mlx5_0", Port: 1, PeerDevice: "mlx5_1", PeerPort: 2, GID: &spec.GID{}, PeerGID: &spec.GID{Index: 3}},
				Phases: []spec.PhaseTime{{Phase: spec.PhaseSetup, Elapsed: time.Second / 4}}, RTT: spec.NewRoundTrips(samples),
			},
			want: `probe_duration_seconds 1
probe_fabric_fault 0
probe_info{device="mlx5_0",gid_index="0",peer="b",peer_device="mlx5_1",peer_gid_index="3",peer_port="2",port="1",size="8",test="read_lat",transport="rc"} 1
probe_phase_duration_seconds{phase="setup"} 0.25
probe_rtt_seconds{quantile="0"} 1
probe_rtt_seconds{quantile="0.5"} 50
probe_rtt_seconds{quantile="0.9"} 90
probe_rtt_seconds{quantile="0.99"} 99
probe_rtt_seconds{quantile="1"} 100
probe_rtt_seconds_sum 5050
probe_rtt_seconds_count 100
probe_success 1
probe_timeout_seconds 5
`},
		"a missed threshold keeps its figures": {
			result: spec.Result{
				Spec: spec.Spec{Test: spec.SendBW, Transport: spec.UD}, Failure: spec.Fail(spec.Threshold, spec.SidePath, "Advice."),
				Throughput: &spec.Throughput{BytesPerSecond: 4096, MessagesPerSecond: 4}, Loss: &spec.Loss{Sent: 4, Lost: 1},
			},
			want: `probe_bandwidth_bytes_per_second 4096
probe_fabric_fault 1
probe_failure_info{reason="threshold",side="path"} 1
probe_info{test="send_bw",transport="ud"} 1
probe_loss_ratio 0.25
probe_messages_per_second 4
probe_success 0
`},
		"busy is no fault, and measures nothing": {
			result: spec.Result{Spec: spec.Spec{Test: spec.SendBW, Transport: spec.TCP}, Failure: spec.Fail(spec.Busy, spec.SidePeer, "Advice.")},
			labels: prometheus.Labels{"test": "send_bw", "device": ""},
			want: `probe_fabric_fault{test="send_bw"} 0
probe_failure_info{reason="busy",side="peer",test="send_bw"} 1
probe_info{test="send_bw",transport="tcp"} 1
probe_success{test="send_bw"} 0
`},
		"rds, unjudged": {
			result: spec.Result{
				Spec: spec.Spec{Test: spec.SendBW, Transport: spec.RDSSocket}, Unjudged: "Too short.",
				Route: spec.Route{Local: netip.MustParseAddr("192.0.2.1"), Remote: netip.MustParseAddr("192.0.2.2"), RDSTransport: spec.RDSOverTCP},
			},
			want: `probe_fabric_fault 0
probe_info{local="192.0.2.1",rds_transport="tcp",remote="192.0.2.2",test="send_bw",tos="0",transport="rds"} 1
probe_success 1
probe_unjudged 1
`},
	} {
		t.Run(name, func(t *testing.T) {
			var text, series strings.Builder
			if err := result.WriteText(&text, result.New(c.result, c.labels)); err != nil {
				t.Fatal(err)
			}
			for line := range strings.Lines(text.String()) {
				if !strings.HasPrefix(line, "#") {
					series.WriteString(line)
				}
			}
			if diff := cmp.Diff(c.want, series.String()); diff != "" {
				t.Error(diff)
			}
			if problems, err := testutil.CollectAndLint(result.New(c.result, c.labels)); err != nil || len(problems) > 0 {
				t.Errorf("lint: %v, %v", problems, err)
			}
		})
	}
}

func TestABadLabelHidesNoOtherSeries(t *testing.T) {
	var text strings.Builder
	err := result.WriteText(&text, result.New(spec.Result{Peer: "\xff"}, nil))
	if err == nil || !strings.Contains(text.String(), "probe_success 1") {
		t.Errorf("error %v, with:\n%s", err, &text)
	}
}
