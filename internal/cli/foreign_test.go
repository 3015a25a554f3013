package cli_test

import (
	"context"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// optionsOf returns those of a line's first probe, but for the test and the transport.
func optionsOf(t *testing.T, line string) (string, output) {
	t.Helper()
	agent := &fakeAgent{ports: ports(400, 400)}
	agent.ports[1].GIDs = []spec.GID{{Index: 2, Type: spec.GIDRoCEv1, Addr: netip.MustParseAddr("192.0.2.7")},
		{Index: 3, Type: spec.GIDRoCEv2, Addr: netip.MustParseAddr("192.0.2.7")}}
	out := agent.run(t.Context(), t, "b --test "+line)
	if len(agent.requests) == 0 {
		return "refused", out
	}
	var pairs []string
	values := agent.requests[0].Spec.Values()
	for _, o := range spec.Options()[2:] {
		if value, set := values[o.Name]; set {
			pairs = append(pairs, o.Name+"="+value)
		}
	}
	return strings.Join(pairs, " "), out
}

func TestPerftestsFlagsAreConvertedOrNoted(t *testing.T) {
	for _, c := range []struct{ line, options, note string }{
		{"ib_write_bw -F -d rxe0 -p 1 -T 105 -R -D 1", "duration=1s device=rxe0 dscp=26 rdma_cm=true", "-p 1 has no effect"},
		{"ib_read_bw --port=10000", "", "--port=10000 has no effect"},
		{"ib_read_bw --port 1", "port=1", ""},
		{"ib_write_bw -Ff1", "", "-f1 has no effect"},
		{"ib_write_bw --tcl 106", "dscp=26", ""},
		{"ib_write_bw -R --tos=105", "dscp=26 rdma_cm=true", ""},
		{"rds_lat --tos=105", "tos=105", ""},
		{"ib_write_bw --dur=2 --iter 7 --rever", "duration=2s reversed=true", "--iter 7 has no effect"},
		{"write_bw --dura=2 --iterati 7 --min-b 90%", "iterations=7 duration=2s min_bandwidth=90%", ""},
		{"ib_write_bw -b --reversed", "bidirectional=true", "--reversed has no effect"},
		{"ib_write_bw -d mlx5_0 --ib-dev=mlx5_1", "device=mlx5_1", ""},
		{"ib_write_bw --use_cuda 3 --use_cuda_dmabuf --cuda_mem_type=0", "gpu=3 peer_gpu=3 gpu_registration=dmabuf", ""},
		{"ib_write_bw --use_cuda_bus_id=00000000:3B:00.0 --peer-gpu nearest", "gpu=0000:3b:00.0 peer_gpu=nearest", ""},
		{"ib_write_bw --rate_limit=100 --rate_limit_type=HW", "static_rate=100Gbit/s", ""},
		{"ib_write_bw --rate_limit=1250 --rate_units=M --rate_limit_type=SW", "static_rate=10Gbit/s", "the adapter that paces"},
		{"ib_write_bw -w 380 --report_gbits", "min_bandwidth=380Gbit/s", ""},
		{"ib_write_bw -w 100 -y 2 -s 1000", "size=1000B min_bandwidth=16Gbit/s", ""},
		{"ib_write_bw --source_ip=192.0.2.7", "device=mlx5_1 port=1 gid_index=3", ""},
		{"ib_write_bw --bind_source_ip 192.0.2.7 -d mlx5_0", "device=mlx5_0", "--source_ip has no effect"},
		{"rds_lat --source_ip 192.0.2.7", "source=192.0.2.7", ""},
		{"ib_send_bw --disable_pcie_relaxed --data_validation --pin_cores=3 --pkey_index=0", "verify=true cpu=3 relaxed_ordering=false", ""},
		{"ib_write_lat -t 1 -x 1 --ipv6", "gid_index=1", "-t 1 has no effect: it does not apply to write_lat over rc"},
		{"ib_send_bw -m 8192", "", "-m 8192 has no effect"},
		{"ib_read_lat --format perftest", "size=2B iterations=1000", ""},
		{"ib_write_bw -q 4 --output bandwidth", "iterations=20000 qps=4", ""},
		{"ib_atomic_lat -D 1 --format=perftest", "duration=1s", ""},
	} {
		options, out := optionsOf(t, c.line)
		if options != c.options || !strings.Contains(out.stderr, c.note) || (c.note == "" && strings.Contains(out.stderr, "no effect")) {
			t.Errorf("%s: got %q and %q, want %q and %q", c.line, options, out.stderr, c.options, c.note)
		}
	}
}

func TestAllThatIsRefusedIsToldAtOnce(t *testing.T) {
	_, out := optionsOf(t, "ib_write_bw --use_roc=1")
	want := `--use_roc is ambiguous: write --use_rocm or --use_rocm_dmabuf`
	if out.stderr != want {
		t.Errorf("got %q, want %q", out.stderr, want)
	}
	_, out = optionsOf(t, "ib_write_bw -FO --use_rocm 1 --run_inf -c XRC --tclass 300 -p 5 gpu[1-2]")
	want = `-O is not supported: a test uses one port. --device all tests each in turn.
--use_rocm 1 is not supported: only NVIDIA's GPUs are supported, and host memory does not stand in for others.
--run_inf is not supported: every test is bounded. To test for ever, give the daemon a module with an interval.
-c XRC: XRC is not supported, because XRC saves QPs on large jobs, and crosses the same path as rc: choose rc, uc, ud, rds, ofi or tcp.
--tclass 300: give a traffic class from 0 to 255.
The nearest line that runs is:
  fabric_exporter probe b --test ib_write_bw -F --device all --duration 5s -p 5 'gpu[1-2]'`
	if diff := cmp.Diff(want, out.stderr); diff != "" {
		t.Error(diff)
	}
	for line, want := range map[string]string{
		"ib_write_bw -p":                             "-p: it needs a value",
		"ib_write_bw --use_hugepages=1":              "it takes no value",
		"ib_write_bw --rate_limit=7":                 "--rate_limit=7: 7Gbit/s is not possible: choose 2.5Gbit/s",
		"ib_write_bw --rate_limit=7 --rate_units=p":  "not by packets",
		"ib_write_bw -a -y 3":                        "needs one size",
		"ib_write_bw -w none":                        "give a number over 0",
		"ib_write_bw --use_cuda=first":               "--use_cuda=first: \"first\" does not name a GPU",
		"ib_write_bw --cuda_mem_type=1":              "type 0",
		"ib_write_bw --pkey_index=1":                 "--pkey",
		"ib_write_bw --ipv6":                         "with -x",
		"ib_write_bw --source_ip=192.0.2.9":          "no RDMA port",
		"ib_write_bw --source_ip=gpu1":               "not an IP address",
		"ib_write_bw -i 10000":                       "-i 10000: 10000 is out of range",
		"ib_write_lat -b -x 999":                     "-b: it does not apply to write_lat over rc.\n-x 999: 999 is out of range",
		"ib_write_bw --output=latency":               "does not measure latency",
		"ib_write_bw --output=bandwidth --json":      "choose one of --json and --output",
		"ib_write_lat --use_cuda=0":                  "--use_cuda=0: it does not apply to write_lat",
		"write_bw --gpu 0 --verify":                  "cannot read a payload in GPU memory",
		"write_bw --gpu 0 -I 8":                      "cannot copy a payload",
		"write_bw --gpu-registration dmabuf":         "needs gpu or peer_gpu",
		"write_bw --reversed -b":                     "cannot be combined",
		"write_lat -t 1":                             "does not apply",
		"send_lat -c ofi --domain eth0":              "needs an endpoint of rdm",
		"send_lat -c ofi --endpoint rdm --no-tagged": "always uses tagged",
		"stress -T 10":                               "as --duration",
		"ping --format perftest":                     "no output for ping",
	} {
		if options, out := optionsOf(t, line); options != "refused" || out.code != 2 || !strings.Contains(out.stderr, want) {
			t.Errorf("%s: want %q, got %+v", line, want, out)
		}
	}
}

// The list is that of perftest's getopt_long. One that ends in = takes a value.
func TestEveryFlagOfPerftestIsKnown(t *testing.T) {
	const long = `port= ib-dev= ib-port= mtu= size= iters= tx-depth= qp-timeout= sl= gid-index= all CPU-freq connection= qp= events vector= inline_size= outs=
		mcg comm_rdma_cm rdma_cm tos= hop_limit= MGID= rx-depth= bidirectional cq-mod= noPeak report-cycles report-histogrm report-unsorted atomic_type=
		dualport post_list= duration= margin= source_mac= dest_mac= dest_ip= source_ip= dest_port= source_port= ethertype= limit_bw= limit_msgrate= server
		client mac_fwd use_rss report-counters= force-link= remote_mac= local_mac= remote_ip= local_ip= remote_port= local_port= run_infinitely report_gbits
		use-srq no_lock use-null-mr report-both reversed pkey_index= tcp burst_size= typical_pkt_size= rate_limit= rate_limit_type= rate_units= output=
		cpu_util out_json out_json_file= latency_gap= flow_label= retry_count= dont_xchg_versions payload_file_path= use_cuda= use_cuda_bus_id=
		use_cuda_dmabuf use_cuda_pcie_mapping use_data_direct cuda_mem_type= use_musa= use_musa_bus_id= use_musa_dmabuf use_musa_pcie_mapping use_rocm=
		use_rocm_dmabuf use_neuron= use_neuron_dmabuf use_hl= use_mlu= use_mlu_dmabuf use_opencl= opencl_platform_id= use_ib_dm_dmabuf= gpu_touch= mmap=
		mmap-offset= ipv6 ipv6-addr raw_ipv6 report-per-port odp use_hugepages use_old_post_send promiscuous sniffer raw_mcast mr_per_qp dlid= tclass=
		wait_destroy= flows= flows_burst= reply_every= perform_warm_up vlan_en vlan_pcp= recv_post_list= aes_xts encrypt_on_tx sig_before aes_block_size=
		kek_path= credentials_path= data_enc_keys_number= data_enc_key_app_path= log_dci_streams= log_active_dci_streams= disable_pcie_relaxed use_ooo
		congest_type= bind_source_ip= write_with_imm send_with_imm no_enhanced_reorder unsolicited_write connectionless cqe_poll= tph_mem= cpu_id= ph=
		disable_dynamic_polling sig_offload data_validation data_validation_debug pin_cores= numa_node= disable_numa`
	t.Chdir(t.TempDir()) // for --out_json
	var lines []string
	for flag := range strings.FieldsSeq(long) {
		lines = append(lines, "--"+strings.Replace(flag, "=", " 77", 1))
	}
	for _, letter := range "wypdimsntuSxcqIoMrQAlDfBTLEJjKkXW" {
		lines = append(lines, "-"+string(letter)+" 77")
	}
	for _, letter := range "aFegzRvbNCHUOZP" {
		lines = append(lines, "-"+string(letter))
	}
	for _, line := range lines {
		agent := &fakeAgent{}
		out := agent.run(t.Context(), t, "b --test ib_send_bw "+line)
		if strings.Contains(out.stderr, "unknown long") || strings.Contains(out.stderr, "unknown flag") || strings.Contains(out.stderr, "unknown short") ||
			strings.Contains(out.stderr, "a value") || len(agent.listed) > 1 || strings.Contains(out.stderr, "ambiguous") {
			t.Errorf("%s: %s, with the targets %v", line, out.stderr, agent.listed)
		}
	}
}

func TestPerftestsFormat(t *testing.T) {
	var all strings.Builder
	for _, line := range []string{
		"b --test ib_write_bw --format perftest --sizes 1k,1M",
		"b c --test ib_read_bw --format perftest --report_gbits -b -D 1",
		"b --test ib_send_lat --format perftest",
		"b --test ib_atomic_lat --format perftest -D 1",
		"b --test ib_read_lat --format perftest -H -n 5",
		"b --test ib_write_bw --output=bandwidth --report_gbits",
		"b --test ib_write_bw --output=message_rate",
		"b --test ib_write_lat --output=latency",
		"dead --test ib_write_bw --output=bandwidth",
	} {
		agent := &fakeAgent{alter: func(_ context.Context, request probe.Request, r *spec.Result) {
			switch {
			case request.Target.Host == "dead":
				fail(r, spec.NoAnswer, spec.SidePath, "Check the cable.")
			case r.Throughput != nil:
				r.Throughput.Peak = 1.01 * r.Throughput.BytesPerSecond
			case r.Spec.Iterations.Value == 5:
				r.RTT = spec.NewRoundTrips([]time.Duration{1000, 2000, 6000, 7000, 90000})
			}
		}}
		out := agent.run(t.Context(), t, line)
		all.WriteString("$ " + line + "\n" + out.stdout + strings.ReplaceAll(out.stderr, "fabric_exporter:", "on stderr:"))
	}
	golden(t, "perftest.txt", all.String())
}
