package verbs_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

const (
	allowGPU            = "allow_gpu: true\n"
	farGPU, nearestGPU  = "0000:0b:00.0", "0000:3c:00.0"
	rootPort, upstream  = "0000:00:02.0", "0000:38:00.0"
	toAdapter, toItsGPU = "0000:39:00.0", "0000:39:01.0"
)

// gpuHost has an adapter, and two GPUs like g. The second shares the adapter's PCIe switch.
func gpuHost(f *standin.Fabric, name string, g standin.GPU) *standin.Host {
	adapter := standin.MLX5RoCE()
	adapter.PCI, adapter.Bridges = "0000:3a:00.0", []string{rootPort, upstream, toAdapter}
	h := f.AddHost(name, adapter)
	g.PCI, g.Bridges, g.NUMANode = farGPU, []string{"0000:00:01.0"}, 1
	h.AddGPU(g)
	g.PCI, g.Bridges, g.NUMANode = nearestGPU, []string{rootPort, upstream, toItsGPU}, 0
	h.AddGPU(g)
	return h
}

func newGPUBench(t *testing.T, a, b standin.GPU, ownConfig, peerConfig string) *bench {
	t.Helper()
	f := rig.Fabric(t, standin.Options{RoundTrip: 2 * time.Microsecond})
	bn := &bench{fabric: f, a: gpuHost(f, "a", a), b: gpuHost(f, "b", b), config: rig.ConfigFile(t, ownConfig)}
	bn.daemon = serve(t, bn.b, "", peerConfig)
	return bn
}

// payloadsOnGPU holds that no region of the host could take a message of that size.
func payloadsOnGPU(t *testing.T, r standin.Records, way string, size int) {
	t.Helper()
	onGPU := 0
	for _, mr := range r.MRs {
		if mr.GPU != "" {
			onGPU += mr.Size
		}
		if mr.Dirty || (mr.GPU != "" && mr.GPU != way) || (mr.GPU == "" && mr.Size >= max(size, 16<<10)) {
			t.Errorf("a region is %+v", mr)
		}
	}
	if onGPU < size || slices.ContainsFunc(r.QPs, func(q standin.QP) bool { return q.Stats.Inline > 0 }) {
		t.Errorf("%d bytes are on the GPU, for messages of %d: %+v", onGPU, size, r.QPs)
	}
}

func children(t *testing.T, pid int) (all []string) {
	t.Helper()
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	if len(lists) == 0 {
		t.Fatal("the kernel does not list children")
	}
	for _, list := range lists {
		text, _ := os.ReadFile(list) // a thread may have ended
		all = append(all, strings.Fields(string(text))...)
	}
	return all
}

func TestEveryGPUTestKeepsItsPayloadsThere(t *testing.T) {
	bn := newGPUBench(t, standin.GPU{DMABuf: true}, standin.GPU{}, roomy+allowGPU, roomy+allowGPU)
	bn.b.LoadPeermem()
	for flags, size := range map[string]int{
		"--test write_bw": 65536, "--test read_bw -q 2": 65536, "--test send_bw": 65536, "--test send_bw -b": 65536, "--test send_bw -s 24": 24,
		"--test write_bw -c uc": 65536, "--test write_bw --reversed": 65536, "--test read_lat": 8, "--test send_lat": 8, "--test send_lat -c uc -s 64k": 65536,
	} {
		t.Run(flags, func(t *testing.T) {
			r, a, b := bn.record(t, flags+" -n 100 --gpu nearest --peer-gpu 3C:00.0")
			want := spec.GPUMemory{Index: 1, PCIAddress: nearestGPU, Name: "Stand-in GPU", Registration: spec.DMABuf, Distance: spec.SameSwitch}
			rig.Equal(t, "this end's memory", *r.GPU, want)
			want.Registration = spec.Peermem
			rig.Equal(t, "the peer's memory", *r.PeerGPU, want)
			rig.Equal(t, "whether all was measured", r.Messages+r.RTT.Count >= 100, true)
			payloadsOnGPU(t, a, "dmabuf", size)
			payloadsOnGPU(t, b, "peermem", size)
			rig.Equal(t, "the daemon's helpers", len(children(t, bn.daemon.PID())), 0)
		})
	}
	r, a, _ := bn.record(t, "--test write_bw -n 100 --peer-gpu 0")
	if r.GPU != nil || a.MRs[0].GPU != "" || r.PeerGPU.Distance != spec.OtherNode || !strings.Contains(r.Line, "The peer's GPU 0 is on another NUMA node") {
		t.Errorf("with only the peer on a GPU: %s", r.Line)
	}
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", bn.daemon.PID()))
	rig.Equal(t, "whether the daemon has loaded libcuda", err != nil || strings.Contains(string(maps), "libcuda"), false)
	idle(t, bn.b)

	m := rig.Scrape(t, bn.daemon.URL("/probe?test=read_lat&gpu=1&target="+bn.daemon.Address))
	rig.Equal(t, "the metric's labels", m.Is(1, "probe_info", "gpu="+nearestGPU, "gpu_registration=peermem"), true)
}

func TestHostMemoryNeverStandsInForAGPU(t *testing.T) {
	closed := newGPUBench(t, standin.GPU{DMABuf: true}, standin.GPU{DMABuf: true}, roomy, roomy)
	closed.probe(t, "--gpu 0").Failed(t, spec.Denied, spec.SideLocal, "allow_gpu")
	closed.probe(t, "--peer-gpu 0").Failed(t, spec.Denied, spec.SidePeer, "allow_gpu")

	bn := newGPUBench(t, standin.GPU{DMABuf: true, Memory: 4 << 20}, standin.GPU{}, roomy+allowGPU, roomy+allowGPU)
	bn.probe(t, "--peer-gpu 0").Failed(t, spec.Unsupported, spec.SidePeer, "open kernel modules", "nvidia-peermem")
	bn.probe(t, "--gpu 0 --gpu-registration peermem").Failed(t, spec.Unsupported, spec.SideLocal, "nvidia-peermem")
	bn.probe(t, "--gpu 2").Failed(t, spec.NoDevice, spec.SideLocal, "no GPU 2", "1 ("+nearestGPU+")")
	bn.probe(t, "--gpu 0 -s 8MiB").Failed(t, spec.Resources, spec.SideLocal, "CUDA_ERROR_OUT_OF_MEMORY")
	bn.b.LoadPeermem()
	bn.probe(t, "--use_cuda=0 --use_cuda_dmabuf").Failed(t, spec.Unsupported, spec.SidePeer, "By dmabuf")
	bn.probe(t, "--use_cuda_bus_id=00000000:0B:00.0").Passed(t)
	rig.Equal(t, "the daemon's helpers", len(children(t, bn.daemon.PID())), 0)

	none := newBenchOn(t, standin.Options{}, devices(standin.MLX5RoCE()), devices(standin.MLX5RoCE()), roomy+allowGPU)
	none.probe(t, "--gpu nearest").Failed(t, spec.NoDevice, spec.SideLocal, "no NVIDIA GPU")
	broken := t.TempDir()
	rig.WriteFile(t, filepath.Join(broken, "libcuda.so.1"), "")
	env := none.a.Env()
	env[slices.IndexFunc(env, func(v string) bool { return strings.HasPrefix(v, "LD_LIBRARY_PATH=") })] += ":" + broken
	results(t, rig.Launch(t, env, "probe", none.daemon.Address, "--json", "--config.file", none.config, "--gpu=0"))[0].
		Failed(t, spec.Unsupported, spec.SideLocal, "libcuda cannot be loaded")
}

func TestAGPUThatIsSlowToStartIsNoFaultAndCostsNoBudget(t *testing.T) {
	slow := standin.GPU{DMABuf: true, Start: time.Second}
	bn := newGPUBench(t, standin.GPU{}, slow, roomy, allowGPU+"limits: {bandwidth_duty: 0.0001, bandwidth_burst: 3s}")
	for range 2 { // the first would have used up the caller's half
		bn.probe(t, "--peer-gpu 0 -n 10").Passed(t)
	}
	rig.Equal(t, "whether a timeout is the fabric's fault", bn.probe(t, "--peer-gpu 0 --timeout 1s").Reason.FabricFault(), false)
	rig.Until(t, "the helper to end", func() bool { return len(children(t, bn.daemon.PID())) == 0 })
}

func TestAGPULoopbackNeedsNoPeer(t *testing.T) {
	h := gpuHost(rig.Fabric(t, standin.Options{Rate: standin.Gbit}), "a", standin.GPU{DMABuf: true})
	run := func(flags string) (*rig.Process, rig.Result) {
		p := launchProbe(t, h, rig.ConfigFile(t, allowGPU), flags)
		return p, results(t, p)[0]
	}
	p, r := run("--test write_bw --gpu nearest --min-bandwidth 1Mbit/s")
	if p.Wait() != 0 || !r.ToItself || r.GPU == nil || r.PeerGPU != nil || !strings.Contains(p.Output(), "crosses no cable") {
		t.Error(p.Output())
	}
	p, _ = run("--test ib_read_bw --use_cuda=1 --min-bandwidth 2Gbit/s")
	rig.Equal(t, "the exit code under min_bandwidth", p.Wait(), 1)
}
