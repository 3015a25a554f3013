package cli_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func TestFlagsBecomeOptions(t *testing.T) {
	const cfg = "defaults: {dscp: 26}\nmodules: {bulk: {test: write_bw, size: 1MiB, verify: true}}"
	for line, want := range map[string]string{
		"":                                       "test=read_lat transport=rc dscp=26",
		"--test stress -D 5":                     "test=stress transport=rds duration=5s",
		"--test stress -D0.5":                    "test=stress transport=rds duration=500ms",
		"--test stress --duration=20ms":          "test=stress transport=rds duration=20ms",
		"--test stress --rdma-fence=false":       "test=stress transport=rds rdma_fence=false",
		"--test stress --rdma-use-once 0":        "test=stress transport=rds rdma_use_once=false",
		"--test stress --verify true --one_way":  "test=stress transport=rds verify=true one_way=true",
		"--test ib_atomic_bw -A CMP_AND_SWAP -F": "test=atomic_bw transport=rc atomic=cmp_swap dscp=26",
		"--module bulk -s 4k --no-verify -c uc":  "test=write_bw transport=uc size=4KiB verify=false dscp=26",
		"--test ib_write_bw -d mlx5_1 -i 2 -x 3 -q 4 -t 64 -bR -S 1 -m 1024 --iters=9 --post_list 2 --report_gbits --dscp 8": "test=write_bw transport=rc " +
			"device=mlx5_1 port=2 gid_index=3 qps=4 depth=64 bidirectional=true rdma_cm=true service_level=1 mtu=1KiB iterations=9 post_list=2 dscp=8",
	} {
		agent := &fakeAgent{config: cfg}
		if out := agent.run(t.Context(), t, line+" b"); len(agent.requests) != 1 {
			t.Errorf("%s: %d probes. %s", line, len(agent.requests), out.stderr)
			continue
		}
		values := spec.Values{}
		for pair := range strings.FieldsSeq(want) {
			name, value, _ := strings.Cut(pair, "=")
			values[name] = value
		}
		if diff := cmp.Diff(values, agent.requests[0].Spec.Values()); diff != "" {
			t.Errorf("%s: %s", line, diff)
		}
	}
}

func TestBadInputIsRefusedBeforeAnyTraffic(t *testing.T) {
	for line, want := range map[string]string{
		"":                               "required argument 'target'",
		"b http://c":                     "URL",
		"gpu[9-1]":                       "9-1",
		"b --tset x":                     "unknown flag --tset (did you mean --test?)",
		"b --test nope":                  "choose send_lat, send_bw",
		"b --test read_lat -c ud":        "--transport: read_lat does not run over ud: choose rc or rds",
		"b -c tcp --gid-index 1":         "--gid-index: it does not apply",
		"b -c tcp -d all":                "--device: it does not apply",
		"b -s 0":                         "--size: 0B is out of range",
		"b -n 1 --iters 2":               "--iterations is given twice",
		"b --verify=maybe":               "neither true nor false",
		"b --no-verify=true":             "takes no value",
		"b -D 3600":                      "--duration: over limits.max_duration",
		"b --timeout 5":                  "has no unit",
		"b --module pign":                "did you mean ping?",
		"b --json --prom":                "choose one",
		"b -H --json":                    "part of the table",
		"b -H --test write_bw":           "measures no round trips",
		"b -a -s 8":                      "choose one of --size and --all",
		"b -a --sizes 8":                 "choose one",
		"b -a --test atomic_bw":          "--all: it does not apply to atomic_bw",
		"b --sizes 1MiB..8":              "write 8B..1MiB",
		"b --sizes 0..8":                 "out of range",
		"b --sizes 8,":                   "not a size",
		"b -c ud --sizes 8KiB..1MiB":     "must fit one MTU",
		"b -c rds --sizes 8,2MiB":        "at most 1MiB",
		"b --expect-rails 0":             "whole number from 1",
		"b --expect-rate 400G":           "400Gbit/s for bits",
		"b --expect-rate 90%":            "--min-bandwidth",
		"b -c tcp --expect-rate 400Gbps": "use rc, uc or ud",
		"b -c XRC":                       "XRC saves QPs",
		"b --test raw_ethernet_bw":       "raw Ethernet needs privileges",
		"b --mmap=/file":                 "--mmap=/file is not supported",
	} {
		agent := &fakeAgent{}
		if got := agent.run(t.Context(), t, line); got.code != 2 || !strings.Contains(got.stderr, want) || got.stdout != "" || len(agent.requests) > 0 {
			t.Errorf("%s: want %q, got %+v after %d probes", line, want, got, len(agent.requests))
		}
	}
}
