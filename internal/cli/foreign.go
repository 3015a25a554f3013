package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kingpin/v2"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// otherSpellings holds, by option, the long flags of perftest, qperf and rds-stress that mean the same.
var otherSpellings = map[string][]string{
	"transport":         {"connection"},
	"size":              {"msg_size", "req-bytes"},
	"iterations":        {"iters", "no_msgs"},
	"depth":             {"tx-depth"},
	"socket_buffer":     {"sock_buf_size"},
	"device":            {"ib-dev"},
	"port":              {"ib-port"},
	"mtu":               {"mtu_size"},
	"service_level":     {"sl"},
	"atomic":            {"atomic_type"},
	"inline":            {"inline_size"},
	"outstanding_reads": {"outs", "rd_atomic"},
	"qps":               {"qp"},
	"cq_moderation":     {"cq-mod"},
	"srq":               {"use-srq"},
	"rdma_cm":           {"use_cm"},
	"multicast":         {"mcg"},
	"ack_size":          {"ack-bytes"},
	"rdma_size":         {"rdma-bytes"},
	"rdma_fence":        {"rdma-use-fence"},
	"rdma_get_mr":       {"rdma-use-get-mr"},
}

var perftestAtomics = map[string]spec.AtomicOp{"FETCH_AND_ADD": spec.FetchAdd, "CMP_AND_SWAP": spec.CompareSwap}

// refusal is some flags of perftest, qperf or rds-stress that are not taken, and why.
type refusal struct {
	flags string // apart by spaces; a letter follows its long flag
	why   string
}

// refusals is also listed in docs/migrating.md, and a test holds the two together.
var refusals = []refusal{
	{"--use_cuda --use_cuda_bus_id --use_cuda_dmabuf --use_rocm --use_neuron --use_hl",
		"GPU memory needs a vendor's runtime, and tests the host's PCIe and not the fabric"},
	{"--mmap --mmap-offset --use_hugepages --odp --mr_per_qp --use-null-mr --rdma-alignment",
		"each probe gets a fresh buffer of its own, and other kinds of memory do not change the path"},
	{"--disable_pcie_relaxed", "use --no-relaxed-ordering"},
	{"--source_mac -B --dest_mac -E --dest_ip -J --ethertype -Y --promiscuous --sniffer --flows_burst --raw_ipv6",
		"raw Ethernet needs privileges, and tests no RDMA path"},
	{"--log_dci_streams --log_active_dci_streams --use_xrc",
		"XRC and DC save QPs on large jobs, and cross the same path as rc"},
	{"--aes_xts --aes_block_size --encrypt_on_tx --sig_before --data_enc_keys_number --kek_path --credentials_path --data_enc_key_app_path",
		"encryption offload tests the adapter and not the fabric"},
	{"--inline_recv --recv_post_list --vector -X --use_old_post_send --wait_destroy --rtprio --rdma-use-notify --rdma-key-o-meter --use-cong-monitor",
		"it tunes the benchmark's own loop, and does not change the path"},
	{"--rate_limit --rate_limit_type --rate_units --burst_size --typical_pkt_size --latency_gap",
		"the adapter paces packets with --static-rate, and --test ping spaces them out"},
	{"--run_infinitely", "every test is bounded: give the daemon a module with an interval"},
	{"--reversed --flip", "the initiator always sends first: use --test read_bw or --bidirectional, or probe from the other host"},
	{"--dualport -O --report-per-port", "a probe uses one port: --device all tests each in turn"},
	{"--alt_port --src_path_bits --dlid --MGID -M --hop_limit -L --force-link --ipv6",
		"the two ends work the addresses out themselves: steer them with --device, --gid-index and their peer options"},
	{"--pkey_index", "an index differs between hosts: give the key's value with --pkey"},
	{"--tclass -T", "give the upper six bits as --dscp, or for RDS use --tos, and for a run's length --duration"},
	{"--listen_port -p --ip_port", "the peer's exporter answers: write the target as host:port, and set data_ports in its configuration"},
	{"--host --send-addr --recv-addr --source_ip", "the peer is the command's argument: see also --peer-address and --source"},
	{"--com_rdma_cm --comm_rdma_cm -z --dont_xchg_versions --connect-retries --wait_server",
		"the two ends always meet over the exporter's HTTP port, within --timeout"},
	{"--id --loc_id --rem_id", "use --device and --port, and --peer-device and --peer-port"},
	{"--cpu_affinity --loc_cpu_affinity --rem_cpu_affinity", "use --cpu and --peer-cpu, which count cores from 0"},
	{"--cq_poll", "polling is the default: use --events to sleep instead"},
	{"--time", "use --duration"},
	{"--loop", "use --sizes"},
	{"--access_recv", "use --verify, which reads every payload"},
	{"--limit_bw -w --limit_msgrate -y", "use --min-bandwidth"},
	{"--margin -f", "warm-up is never timed, and no sample is trimmed"},
	{"--report-counters -W --show-perfdata", "the daemon's /metrics has every counter"},
	{"--out_json --out_json_file --output --report-cycles -C --report-unsorted -U --report-both --report-summary --show-params --precision --unify_units",
		"the table has one form: use --json or --prom for exact figures, and --histogram for the spread"},
}

// alreadySo are other tools' flags that ask for what always happens here.
var alreadySo = "--CPU-freq -F --noPeak -N --report_gbits --use_bits_per_sec --cpu_util --report-cpu --perform_warm_up"

func refusalOf(flag string) (why string, ok bool) {
	for _, r := range refusals {
		if slices.Contains(strings.Fields(r.flags), flag) {
			return r.why, true
		}
	}
	return "", false
}

func (c *Command) registerForeign(cmd *kingpin.CmdClause) {
	cmd.Flag("report-histogram", "").Hidden().BoolVar(&c.histogram)
	hiddenSwitches(cmd, alreadySo, nil)
	for _, r := range refusals {
		// A pre-action speaks before kingpin can stumble over the flag's value.
		hiddenSwitches(cmd, r.flags, func(names string) kingpin.Action {
			return func(*kingpin.ParseContext) error { return fmt.Errorf("%s is left out: %s", names, r.why) }
		})
	}
}

func hiddenSwitches(cmd *kingpin.CmdClause, list string, action func(names string) kingpin.Action) {
	flags := strings.Fields(list)
	for i, name := range flags {
		long, isLong := strings.CutPrefix(name, "--")
		if !isLong {
			continue
		}
		flag := cmd.Flag(long, "").Hidden()
		if i+1 < len(flags) && !strings.HasPrefix(flags[i+1], "--") {
			flag.Short(rune(flags[i+1][1]))
			name += " (" + flags[i+1] + ")"
		}
		if action != nil {
			flag.PreAction(action(name))
		}
		flag.Bool()
	}
}
