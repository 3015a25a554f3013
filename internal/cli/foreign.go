package cli

import (
	"slices"

	"github.com/alecthomas/kingpin/v2"

	"github.com/fabric-exporter/fabric_exporter/internal/foreign"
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

// registerForeign declares the flags that only other tools' lines have, and that the command itself acts on.
func (c *Command) registerForeign(cmd *kingpin.CmdClause) {
	hidden := func(name string) *kingpin.FlagClause { return cmd.Flag(name, "").Hidden() }
	hidden("report-histogram").BoolVar(&c.histogram)
	hidden("source-ip").StringVar(&c.sourceIP)
	hidden("report_gbits").BoolVar(&c.perftest.gigabits)
	hidden("cpu_util").BoolVar(&c.perftest.cpu)
	hidden("noPeak").Short('N').BoolVar(&c.perftest.noPeak)
	hidden("out_json").BoolVar(&c.perftest.json)
	hidden("out_json_file").StringVar(&c.perftest.jsonFile)
	// These ask for what always happens here.
	hidden("CPU-freq").Short('F').Bool()
	for _, name := range []string{"use_bits_per_sec", "report-cpu", "perform_warm_up"} {
		hidden(name).Bool()
	}
}

// translate rewrites the arguments of the probe command, and leaves those of any other as they are.
func translate(app *kingpin.Application, args []string) (_, notes []string, err error) {
	at := commandAt(app, args)
	if at < 0 || args[at] != commandName || slices.Contains(args[:at], "--completion-bash") { // a shell completes a prefix itself
		return args, nil, nil
	}
	var own []foreign.Flag
	for _, flag := range slices.Concat(app.Model().Flags, app.GetCommand(commandName).Model().Flags) {
		f := foreign.Flag{Long: flag.Name, Short: flag.Short, TakesValue: !flag.IsBoolFlag()}
		if value, ok := flag.Value.(*optionValue); ok {
			f.Option = value.option.Name
		}
		own = append(own, f)
	}
	translated, notes, err := foreign.Translate(args[at+1:], own)
	return slices.Concat(args[:at+1], translated), notes, err
}
