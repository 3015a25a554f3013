package verbs_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/maintenance"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

func (bn *bench) perftest(t *testing.T, line string) *rig.Process {
	t.Helper()
	args := []string{"probe", bn.daemon.Address, "--config.file", bn.config, "--format", "perftest", "--test"}
	return rig.Launch(t, bn.a.Env(), append(args, strings.Fields(line)...)...)
}

// Each line has the flags of one that health checks, test suites and how-tos use, with this bed's device and a short run.
func TestPublicCommandLines(t *testing.T) {
	f := rig.Fabric(t, standin.Options{TimingOnly: true})
	bn := &bench{fabric: f, a: gpuHost(f, "a", standin.GPU{DMABuf: true}), b: gpuHost(f, "b", standin.GPU{DMABuf: true})}
	bn.config, bn.daemon = rig.ConfigFile(t, roomy+allowGPU), serve(t, bn.b, "", roomy+allowGPU)
	file := filepath.Join(t.TempDir(), "result.json")
	for _, c := range []struct{ use, line, refusal string }{
		{"a cloud's GPUDirect check", "ib_write_bw -p 18515 -s 8388608 -x 0 -F --report_gbits --perform_warm_up --use_cuda=0", ""},
		{"a GPU operator's guide", "ib_write_bw --use_cuda=0 --use_cuda_dmabuf -d mlx5_0 -a -F --report_gbits -q 1", ""},
		{"long flags only", "ib_read_bw --ib-dev=mlx5_0 --CPU-freq --duration=0.1 --port=10000", ""},
		{"an abbreviated flag and a margin", "ib_write_bw -F --report_gbit -D 0.1 -f 1", ""},
		{"a bare figure in a traffic class", "ib_write_bw -x 3 --tclass=106 --output=bandwidth", ""},
		{"a timed RoCE check", "ib_write_bw -F -s 65536 -D 0.1 -x 3", ""},
		{"a sweep on a port of its own", "ib_write_bw -F -x 3 --report_gbits -p 123 -a", ""},
		{"a driver's regression test", "ib_write_bw -n 10000 -F -s 10000 -m 256 -c RC -d mlx5_0 -i 1 -p 9001", ""},
		{"a tuned two-way run", "ib_write_bw --use_hugepages -i 1 --report_gbits -p 18515 -F -q 4 -t 64 -r 128 -D 0.1 -b -s 1048576 --ipv6-addr", ""},
		{"results for a parser", "ib_write_bw -s 4096 -q 2 -n 100 --report_gbits --out_json --out_json_file=" + file, ""},
		{"a service level, with CPU use", "ib_write_bw -x 3 --cpu_util --report_gbits -s 65536 -m 1024 -S 3 -D0.1", ""},
		{"a sweep that also gives a size", "ib_write_bw -a -F --size=1048576", ""},
		{"latency with a flag for bandwidth", "ib_write_lat -d mlx5_0 -i 1 -x 0 --report_gbits -n 50", ""},
		{"latency with a list and a depth", "ib_write_lat -F -x 3 -s 16 -n 50 -l 1 -t 1 -p 9999", ""},
		{"one message at a time, on events", "ib_write_bw -F -e -x 3 -s 1000000 -n 100 -l 1 -t 1 -p 8888", ""},
		{"a latency sweep", "ib_write_lat -a -n 5", ""},
		{"a latency sweep with QPs", "ib_write_lat -x 3 -q 2 --report_gbits -F -a -n 5", ""},
		{"sends both ways", "ib_send_bw -b", ""},
		{"datagrams with too large an MTU", "ib_send_bw --report_gbits -x 0 -c UD -t 128 -Q 1 -q 32 -l 2 -s 4096 -m 8192 -F -n 50", ""},
		{"a GID by its long flag", "ib_read_bw --gid-index 0", ""},
		{"many small reads", "ib_read_bw -n 100000 -s 4096 -m 2048", ""},
		{"a sweep over four QPs", "ib_write_bw -q 4 -a --report_gbits -F -p 2000 -n 100", ""},
		{"a duration by its long flag", "ib_write_bw -i 1 --report_gbits --duration 0.1", ""},
		{"the smallest reads", "ib_read_lat -i 1 -s 2 -n 10000", ""},
		{"a load that never ends", "ib_write_bw -d mlx5_0 --report_gbits --run_infinitely -p 18600", "every test is bounded"},
		{"an endless load in a class", "ib_read_bw -s 65536 -q 2 -p 4001 --run_infinitely -F --tclass 96", "-p 4001 --duration 5s -F --tclass 96"},
		{"one vendor's transport", "ib_write_bw -c DC --qp=1 -s 4096", "crosses the same path as rc"},
		{"a two-minute soak", "ib_write_bw -D 120", "Raise that key at both ends, or put both hosts in maintenance"},
	} {
		t.Run(c.use, func(t *testing.T) {
			p := bn.perftest(t, c.line)
			wantCode, want := 0, "#bytes"
			if c.refusal != "" {
				wantCode, want = 2, c.refusal
			}
			if p.Wait() != wantCode || (!strings.Contains(p.Output(), want) && !strings.Contains(c.line, "--output")) {
				t.Errorf("%s: exit code %d:\n%s", c.line, p.Wait(), p.Output())
			}
		})
	}
	var written struct {
		Info    struct{ Device string } `json:"test_info"`
		Results map[string]float64
	}
	text, _ := os.ReadFile(file)
	if err := json.Unmarshal(text, &written); err != nil || written.Info.Device != "mlx5_0" || written.Results["n_iterations"] != 200 ||
		written.Results["BW_average"] <= 0 || written.Results["BW_peak"] < written.Results["BW_average"]*0.99 {
		t.Errorf("--out_json wrote %s (%v)", text, err)
	}
}

// Load only ever slows a test, so only one bound of each figure is tight. make bench holds the two within 2% of each other.
func TestAScriptReadsOurOutputAsItDoesPerftests(t *testing.T) {
	for _, c := range []struct {
		line, awk      string
		fabric         standin.Options
		want, low, top float64
	}{
		{"ib_read_lat -n 11", `$1 == 2 && $2 == 11 {print $5}`, standin.Options{RoundTrip: 20 * time.Millisecond}, 20000, 0.98, 1.45},
		{"ib_send_lat -n 11", `/#bytes/ {getline; print $6}`, standin.Options{RoundTrip: 20 * time.Millisecond}, 10000, 0.98, 1.9},
		{"ib_write_bw -n 500 -t 500 --report_gbits", `$1 == 65536 {print $4}`, standin.Options{Rate: standin.Gbit}, 1, 0.6, 1.02},
		{"ib_write_bw -n 500 -t 500 --output=bandwidth", `NF == 1`, standin.Options{Rate: standin.Gbit}, 1e9 / 8 / (1 << 20), 0.6, 1.02},
	} {
		t.Run(c.line, func(t *testing.T) {
			bn := newBenchOn(t, c.fabric, devices(standin.MLX5InfiniBand()), devices(standin.MLX5InfiniBand()), roomy)
			ours := bn.perftest(t, c.line)
			rig.Equal(t, "the exit code", ours.Wait(), 0)
			theirs, err := standin.Perftest(t.Context(), bn.a, bn.b, c.line)
			if errors.Is(err, exec.ErrNotFound) && os.Getenv("CI") == "" {
				t.Skip("perftest is not installed")
			} else if err != nil {
				t.Fatal(err)
			}
			for whose, output := range map[string]string{"ours": ours.Output(), "perftest's": theirs} {
				figure, err := standin.Awk(t.Context(), c.awk, output)
				if err != nil {
					t.Fatalf("%s: %v\n%s", whose, err, output)
				}
				rig.Within(t, whose, figure/c.want, c.low, c.top)
			}
		})
	}
}

func TestReversedHasThePeerPost(t *testing.T) {
	bn := newBench(t, standin.MLX5RoCE(), standin.MLX5RoCE())
	for _, cell := range cells() {
		for _, variant := range []string{"", "--verify -q 2"} {
			if !strings.Contains(cell, "_bw") {
				continue
			}
			r, a, b := bn.record(t, fmt.Sprint(cell, " --reversed -n 300 ", variant))
			posts := func(r standin.Records) (n int) {
				for _, qp := range r.QPs {
					for op, count := range qp.Stats.Posts {
						if op != standin.Send || strings.Contains(cell, "send_bw --transport rc") {
							n += count
						}
					}
				}
				return n
			}
			if r.Messages != 300 || posts(b) < 300 || posts(a) > 150 {
				t.Errorf("%s %s: %d messages, of which this end posted %d and the peer %d", cell, variant, r.Messages, posts(a), posts(b))
			}
		}
	}
}

func TestMaintenanceLiftsTheLimitsOfATestByHand(t *testing.T) {
	const tight = "limits: {max_duration: 100ms, bandwidth_burst: 200ms}\n"
	f := rig.Fabric(t, standin.Options{TimingOnly: true})
	own, peers := filepath.Join(t.TempDir(), "own.json"), filepath.Join(t.TempDir(), "peer.json")
	bn := &bench{fabric: f, a: f.AddHost("a", standin.MLX5RoCE()), b: f.AddHost("b", standin.MLX5RoCE()), config: rig.ConfigFile(t, tight)}
	bn.daemon = rig.Serve(t, bn.b.Env(), "b", "", tight, "--path.sysfs", bn.b.Sysfs(), "--maintenance.file", peers)
	flags := "--test write_bw -D 300ms --maintenance.file " + own
	start := func(file string) {
		if _, err := maintenance.Start(file, time.Hour, time.Now()); err != nil {
			t.Fatal(err)
		}
	}
	if p := bn.launch(t, flags); p.Wait() != 2 || !strings.Contains(p.Output(), "limits.max_duration") {
		t.Error(p.Output())
	}
	start(own)
	bn.probe(t, flags).Failed(t, spec.Denied, spec.SidePeer, "limits.max_duration", "maintenance")
	start(peers)
	rig.Until(t, "the peer to see its maintenance", func() bool { return bn.probe(t, flags).Success })
	rig.Within(t, "the seconds of a second test", bn.probe(t, flags).Passed(t).Duration, 0.3, 90)
	_, body, _ := rig.Fetch(bn.daemon.URL("/probe?test=write_bw&duration=300ms&target=" + bn.daemon.Address))
	rig.Equal(t, "whether a scrape is still limited", strings.Contains(body, "over limits.max_duration"), true)
}
