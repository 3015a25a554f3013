package verbs_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/lab"
	"github.com/fabric-exporter/fabric_exporter/test/product"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

// routed puts both hosts' addresses in one namespace's reach: a's on the link to a real router, and b's nowhere. That router counts the traces.
var routed = "mount -t tmpfs none /run; ip link set lo up\n" + lab.RouterScript() +
	"ip link add eth1 type veth peer name swp1 netns leaf1\n" + lab.LeafScript(1) + lab.HostScript("eth1", 1) +
	`ip netns exec leaf1 nft 'table ip seen { chain in { type filter hook prerouting priority 0; udp dport 4791 counter; }; }'`

const tracing = roomy + lab.RoutedConfig + "paths: {trace: true, interval: 10ms}\n"

type tracedLeg struct {
	Direction string
	Lost      int
	Hops      []string
	Untraced  paths.Untraced
}

func onLeaf(d standin.Device, leaf int) []standin.Device {
	return devices(with(d, func(p *standin.Port) { p.Address = netip.MustParsePrefix(fmt.Sprintf("198.18.%d.2/24", leaf)) }))
}

func (bn *bench) trace(t *testing.T, options ...string) []tracedLeg {
	t.Helper()
	args := []string{"probe", bn.daemon.Address, "--trace", "--json", "--flows", "4", "--iterations", "16", "--config.file", bn.config, "--path.sysfs", bn.a.Sysfs()}
	p := rig.Launch(t, bn.a.Env(), append(args, options...)...)
	p.Wait()
	var result struct{ Traces []tracedLeg }
	if err := json.Unmarshal([]byte(p.Output()), &result); err != nil || len(result.Traces) == 0 {
		t.Fatalf("%v: %s", err, p.Output())
	}
	return result.Traces
}

func atRouter(t *testing.T, command string) string {
	t.Helper()
	output, err := exec.Command("ip", "netns", "exec", "leaf1", "nft", command).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return string(output)
}

func tracesSeen(t *testing.T) (n int) {
	_, count, _ := strings.Cut(atRouter(t, "list table ip seen"), "counter packets ")
	if _, err := fmt.Sscan(count, &n); err != nil {
		t.Fatal(err)
	}
	return n
}

func TestTraces(t *testing.T) {
	product.FirstRelease(t) // building may need the network
	product.Path(t)
	if !rig.Isolated(t, routed) {
		return
	}
	across := func(t *testing.T, a, b standin.Device, config string) *bench {
		return newBenchOn(t, standin.Options{}, onLeaf(a, 1), onLeaf(b, 2), config)
	}
	t.Run("why a flow is untraced", func(t *testing.T) {
		old := across(t, standin.BNXT(), standin.MLX5RoCE(), tracing)
		old.daemon = rig.ServeProgram(t, product.FirstRelease(t), old.b.Env(), "b", "", roomy+lab.RoutedConfig)
		deaf := across(t, standin.BNXT(), standin.MLX5RoCE(), tracing)
		deaf.b.Port().SetFaults(standin.In, standin.Faults{DropAll: true})
		for _, c := range []struct {
			*bench
			out, back paths.Untraced
		}{
			{newBenchOn(t, standin.Options{}, devices(standin.MLX5RoCE()), devices(standin.MLX5RoCE()), tracing), paths.NotRouted, paths.NotRouted},
			{newBench(t, standin.MLX5InfiniBand(), standin.MLX5InfiniBand()), paths.NoTable, paths.NoTable},
			{across(t, standin.BNXT(), standin.Ionic(), tracing), paths.UnknownPort, paths.UnknownPort},
			{across(t, standin.BNXT(), standin.MLX5RoCE(), roomy+lab.RoutedConfig), paths.UnknownPort, paths.PeerOff},
			{old, paths.UnknownPort, paths.OldPeer},
			{deaf, paths.UnknownPort, paths.NoPing},
		} {
			legs := c.trace(t)
			rig.Equal(t, "the reasons", fmt.Sprint(legs[0].Untraced, " ", legs[1].Untraced), fmt.Sprint(c.out, " ", c.back))
		}
		rig.Equal(t, "the packets that were sent for those", tracesSeen(t), 0)
	})
	t.Run("a trace has its flow's source port", func(t *testing.T) {
		bn := across(t, standin.MLX5RoCE(), standin.MLX5RoCE(), tracing)
		bn.trace(t)
		handles := bn.a.Records().AHs
		port := 0xc000 | handles[len(handles)-2].Path.FlowLabel // of the third flow
		bn.a.Port().SetFaults(standin.Out, standin.Faults{DropUDPPort: uint16(port)})
		atRouter(t, fmt.Sprintf("table ip drops { chain in { type filter hook prerouting priority 1; udp sport %d drop; }; }", port))
		defer atRouter(t, "delete table ip drops")
		rig.Eventually(t, func() (bool, string) { // a busy machine voids pings, and makes answers late
			out := fmt.Sprint(slices.DeleteFunc(bn.trace(t), func(l tracedLeg) bool { return l.Direction != "out" }))
			return out == "[{out 0 [198.18.1.1] } {out 0 [198.18.1.1] } {out 4 [*] } {out 0 [198.18.1.1] }]", out
		})
	})
	t.Run("a daemon keeps to its rate, and traces nothing unless it is told to", func(t *testing.T) {
		const interval = 200 * time.Millisecond
		bn, before := across(t, standin.MLX5RoCE(), standin.MLX5RoCE(), tracing), tracesSeen(t)
		config := fmt.Sprintf("%speers: {static: [%q]}\nmodules: {ping: {test: ping, interval: 100ms}}\n", lab.RoutedConfig, bn.daemon.Address)
		a := serve(t, bn.a, "", config)
		flows := func() paths.Update { return rig.JSON[paths.Report](t, a.URL("/api/v1/flows")).Flows }
		rig.Until(t, "pings", func() bool { return len(flows().Pairs) == 1 && flows().Pairs[0].Rate > 0 })
		rig.Equal(t, "the traces while it is off", tracesSeen(t)-before, 0)

		start := time.Now()
		rig.WriteFile(t, a.Config, fmt.Sprintf("%spaths: {trace: true, interval: %s}", config, interval))
		a.Signal(syscall.SIGHUP)
		rig.Until(t, "eight paths", func() bool { return len(flows().Paths) >= 8 })
		rig.Within(t, "the packets", float64(tracesSeen(t)-before), 8, 1+float64(time.Since(start)/interval))
	})
}
