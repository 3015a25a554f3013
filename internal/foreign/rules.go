package foreign

import (
	"slices"
	"strings"
)

// rule says what becomes of some flags of other tools. docs/migrating.md lists the rules, and a test holds the two together.
type rule struct {
	// flags are apart by spaces. One that takes a value ends in "=", and a letter after a slash is the same flag.
	flags string
	// text says what they become, or why they have no effect or are left out.
	text string
	// convert is set for flags that have an equivalent.
	convert func(*line, word)
	// instead is what a line that runs has in place of a flag that is left out. VALUE stands for the flag's value.
	instead string
	refused bool
}

// converted flags have an equivalent.
var converted = []rule{
	{flags: "--use_cuda= --use_cuda_bus_id=", text: "--gpu and, unless you give that, --peer-gpu: both ends run the same line", convert: (*line).gpu},
	{flags: "--use_cuda_dmabuf", text: "--gpu-registration dmabuf", convert: sets("gpu-registration", "dmabuf")},
	{flags: "--cuda_mem_type=", text: "nothing for 0, which is the GPU's own memory. Others are refused", convert: (*line).gpuMemoryType},
	{flags: "--tclass= -T=", text: "--dscp, which is the upper six bits. So does --tos with a test of perftest's", convert: (*line).trafficClass},
	{flags: "--source_ip= --bind_source_ip=", text: "the port and the GID that have this address, or --source for RDS", convert: (*line).source},
	{flags: "--rate_limit=", text: "--static-rate, so the adapter paces, at one of the rates that verbs has a code for", convert: (*line).rateLimit},
	{flags: "--rate_units= --rate_limit_type=", text: "they apply to --rate_limit", convert: (*line).rateQualifier},
	{flags: "--limit_bw=/-w --limit_msgrate=/-y", text: "--min-bandwidth", convert: (*line).least},
	{flags: "--disable_pcie_relaxed", text: "--no-relaxed-ordering", convert: sets("relaxed-ordering", "false")},
	{flags: "--data_validation --data_validation_debug", text: "--verify", convert: sets("verify", "true")},
	{flags: "--pin_cores=", text: "--cpu, for a single core", convert: (*line).core},
	{flags: "--pkey_index=", text: "nothing for 0. Others are refused, since an index differs between hosts: give the key's value with --pkey",
		convert: (*line).partition},
	{flags: "--ipv6", text: "nothing beside -x. Alone it is refused: choose an IPv6 GID with -x", convert: (*line).ipv6},
	{flags: "--report-histogrm", text: "--histogram", convert: sets("histogram", "true")},
	{flags: "-V", text: "--version", convert: func(l *line, _ word) { l.out = append(l.out, word{typed: []string{"--version"}}) }},
}

const otherPort = "the peer's exporter answers, on its own port. To name that port, write the target as host:port"

// noted flags do not change what is measured.
var noted = []rule{
	{flags: "--listen_port=/-p --ip_port=", text: otherPort},
	{flags: "--margin=/-f", text: "warm-up is never timed, and the whole duration is"},
	{flags: "--com_rdma_cm --comm_rdma_cm/-z --dont_xchg_versions --ipv6-addr --connect-retries= --wait_server=",
		text: "the two ends always meet over the exporter's HTTP port, within --timeout"},
	{flags: "--force-link= --hop_limit=/-L --MGID=/-M", text: "the two ends work out the link's type, the hop limit and the multicast group themselves"},
	{flags: "--use_hugepages --mr_per_qp", text: "each test registers a fresh buffer of ordinary pages"},
	{flags: "--inline_recv= --recv_post_list= --vector=/-X --use_old_post_send --wait_destroy= --no_lock --cqe_poll= --disable_dynamic_polling " +
		"--disable_numa --no_enhanced_reorder --burst_size= --typical_pkt_size=", text: "it tunes perftest's own loop"},
	{flags: "--report-counters=/-W", text: "the daemon's /metrics has every counter"},
	{flags: "--report-unsorted/-U", text: "single round trips are printed only in order of size, with -H"},
	{flags: "--report-both", text: "the bandwidth of a bidirectional test is the sum of both directions"},
}

// leftOut flags ask for a measurement that is not made here.
var leftOut = refusing(
	rule{flags: "--use_rocm= --use_rocm_dmabuf --use_neuron= --use_neuron_dmabuf --use_hl= --use_mlu= --use_mlu_dmabuf --use_musa= --use_musa_bus_id= " +
		"--use_musa_dmabuf --use_musa_pcie_mapping --use_opencl= --opencl_platform_id= --use_ib_dm_dmabuf=",
		text: "only NVIDIA's GPUs are supported, and host memory does not stand in for others"},
	rule{flags: "--use_cuda_pcie_mapping --use_data_direct --gpu_touch=", text: "GPU memory is registered in the plain way, and no kernel runs on the GPU"},
	rule{flags: "--mmap= --mmap-offset= --odp --use-null-mr --payload_file_path= --rdma-alignment=",
		text: "each test registers a fresh buffer of its own, and other kinds of memory do not change the path"},
	rule{flags: "--source_mac=/-B --dest_mac=/-E --dest_ip=/-J --source_port=/-k -j= --dest_port=/-K --ethertype=/-Y --local_mac= --remote_mac= --local_ip= " +
		"--remote_ip= --local_port= --remote_port= --server/-Z --client/-P --mac_fwd/-v --use_rss --tcp --promiscuous --sniffer --flows_burst= " +
		"--reply_every= --raw_ipv6 --raw_mcast --vlan_en --vlan_pcp=", text: "raw Ethernet needs privileges, and tests no RDMA path"},
	rule{flags: "--log_dci_streams= --log_active_dci_streams= --use_xrc", text: "XRC and DC save QPs on large jobs, and cross the same path as rc"},
	rule{flags: "--write_with_imm --send_with_imm --unsolicited_write --connectionless --use_ooo",
		text: "it is another kind of work request over the same path"},
	rule{flags: "--aes_xts --aes_block_size= --encrypt_on_tx --sig_before --sig_offload --data_enc_keys_number= --kek_path= --credentials_path= " +
		"--data_enc_key_app_path= --tph_mem= --cpu_id= --ph=", text: "it tests an offload of the adapter, and not the fabric"},
	rule{flags: "--rtprio --rdma-use-notify= --rdma-key-o-meter --use-cong-monitor=", text: "it tunes rds-stress's own loop, and does not change the path"},
	rule{flags: "--latency_gap=", text: "exchanges follow each other at once. --test ping spaces them out"},
	rule{flags: "--run_infinitely", text: "every test is bounded. To test for ever, give the daemon a module with an interval", instead: "--duration 5s"},
	rule{flags: "--flip", text: "use --reversed", instead: "--reversed"},
	rule{flags: "--dualport/-O --report-per-port", text: "a test uses one port. --device all tests each in turn", instead: "--device all"},
	rule{flags: "--alt_port= --src_path_bits= --dlid=",
		text: "the two ends work the addresses out themselves. Steer them with --device, --gid-index and their peer options"},
	rule{flags: "--host= --send-addr=", text: "the peer is the command's argument", instead: "VALUE"},
	rule{flags: "--recv-addr=", text: "use --source", instead: "--source VALUE"},
	rule{flags: "--id= --loc_id= --rem_id=", text: "use --device and --port, and --peer-device and --peer-port"},
	rule{flags: "--numa_node= --cpu_affinity= --loc_cpu_affinity= --rem_cpu_affinity=",
		text: "a test runs on the adapter's NUMA node. --cpu and --peer-cpu pin it, and count cores from 0"},
	rule{flags: "--cq_poll=", text: "polling is the default. Use --events to sleep instead"},
	rule{flags: "--time=", text: "use --duration", instead: "--duration VALUE"},
	rule{flags: "--loop=", text: "use --sizes"},
	rule{flags: "--access_recv=", text: "use --verify, which reads every payload", instead: "--verify"},
	rule{flags: "--show-perfdata", text: "the daemon's /metrics has every counter"},
	rule{flags: "--report-cycles/-C", text: "times are given in microseconds, never in cycles"},
	rule{flags: "--report-summary --show-params --precision= --unify_units", text: "the table has one form. Use --json or --prom for exact figures"},
)

func refusing(rules ...rule) []rule {
	for i := range rules {
		rules[i].refused = true
	}
	return rules
}

// ownOfPerftest are the probe command's own flags that perftest has too.
var ownOfPerftest = strings.Fields(`port ib-dev ib-port mtu size iters tx-depth qp-timeout sl gid-index all CPU-freq connection qp events inline_size outs
	mcg rdma_cm tos rx-depth bidirectional cq-mod noPeak version atomic_type post_list duration report_gbits use-srq reversed output cpu_util out_json
	out_json_file flow_label retry_count flows perform_warm_up congest_type`)

// notOfPerftest are the rules' flags that belong to qperf or rds-stress.
var notOfPerftest = strings.Fields(`listen_port ip_port connect-retries wait_server rdma-alignment rtprio rdma-use-notify rdma-key-o-meter use-cong-monitor
	flip alt_port src_path_bits host send-addr recv-addr id loc_id rem_id cpu_affinity loc_cpu_affinity rem_cpu_affinity cq_poll time loop access_recv
	show-perfdata report-summary show-params precision unify_units`)

func (f Flag) ofPerftest() bool {
	if f.rule == nil {
		return slices.Contains(ownOfPerftest, f.Long)
	}
	return !slices.Contains(notOfPerftest, f.Long)
}

func (r *rule) list() (flags []Flag) {
	for name := range strings.FieldsSeq(r.flags) {
		flag := Flag{rule: r}
		for spelling := range strings.SplitSeq(name, "/") {
			spelling, takesValue := strings.CutSuffix(spelling, "=")
			flag.TakesValue = flag.TakesValue || takesValue
			if long, isLong := strings.CutPrefix(spelling, "--"); isLong {
				flag.Long = long
			} else {
				flag.Short = rune(spelling[1])
			}
		}
		flags = append(flags, flag)
	}
	return flags
}

func flagsOf(groups ...[]rule) (flags []Flag) {
	for _, rules := range groups {
		for i := range rules {
			flags = append(flags, rules[i].list()...)
		}
	}
	return flags
}

// Accepted lists the other tools' flags that a line may have. Long is empty for one that is only a letter.
func Accepted() []Flag { return flagsOf(converted, noted) }
