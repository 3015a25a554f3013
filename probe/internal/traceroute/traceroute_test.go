package traceroute

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/lab"
	"github.com/fabric-exporter/fabric_exporter/test/short"
)

// network has the lab's routers, with the test's own namespace on leaf1 and the namespace "far" on leaf2.
func network() string {
	return "mount -t tmpfs none /run; ip link set lo up; ip netns add far\n" + lab.RouterScript() +
		"ip link add eth1 type veth peer name swp1 netns leaf1; ip -n far link add eth1 type veth peer name swp1 netns leaf2\n" +
		lab.LeafScript(1) + lab.LeafScript(2) + lab.HostScript("eth1", 1) + "ip netns exec far " + lab.HostScript("eth1", 2)
}

func run(t *testing.T, script string) string {
	t.Helper()
	output, err := exec.Command("bash", "-ec", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func flow(from, to string, port uint16) Flow {
	return Flow{From: netip.AddrPortFrom(netip.MustParseAddr(from), port), To: netip.MustParseAddr(to), Routers: 3, TrafficClass: 26<<2 | 2}
}

func overIPv4(port uint16) Flow { return flow("198.18.1.2", "198.18.2.2", port) }
func overIPv6(port uint16) Flow { return flow("2001:db8:18:1::2", "2001:db8:18:2::2", port) }

func trace(t *testing.T, f Flow) paths.Path {
	t.Helper()
	path, err := Run(t.Context(), f)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// settled traces until all routers answer. The first packets wait for neighbours to be found, and a busy machine may be late.
func settled(t *testing.T, f Flow) (path paths.Path) {
	t.Helper()
	rig.Eventually(t, func() (bool, string) {
		path = trace(t, f)
		return !strings.Contains(string(path), "*"), string(path)
	})
	return path
}

func matches(t *testing.T, path paths.Path, pattern string) {
	t.Helper()
	if !regexp.MustCompile("^" + pattern + "$").MatchString(string(path)) {
		t.Errorf("the path is %q, want %s", path, pattern)
	}
}

// kinds counts the different paths of 64 flows, and wants each flow to keep its own.
func kinds(t *testing.T, pattern string, nth func(n uint16) Flow) int {
	seen := map[paths.Path]bool{}
	for n := range uint16(64) {
		path := settled(t, nth(n))
		matches(t, path, pattern)
		rig.Equal(t, "the second trace", settled(t, nth(n)), path)
		seen[path] = true
	}
	return len(seen)
}

func TestAcrossRealRouters(t *testing.T) {
	short.Skip(t, short.NeedsProgram)
	if !rig.Isolated(t, network()) {
		return
	}
	const pathV4, pathV6 = `198\.18\.1\.1 198\.19\.1\d\d\.2 198\.19\.2\d\d\.1`, `2001:db8:18:1::1 2001:db8:19:1\d\d::2 2001:db8:19:2\d\d::1`
	run(t, `ip netns exec leaf1 nft 'table inet seen { chain in { type filter hook prerouting priority 0; udp dport 4791 ip dscp != 26 counter; udp dport 4791 ip6 dscp != 26 counter; }; }'
		ip netns exec far nft 'table inet seen { chain in { type filter hook prerouting priority 0; udp dport 4791 counter; }; }'`)

	t.Run("the source port chooses the path", func(t *testing.T) {
		rig.Within(t, "the paths over IPv4", float64(kinds(t, pathV4, func(n uint16) Flow { return overIPv4(50000 + n) })), 6, 8)
		rig.Within(t, "the paths over IPv6", float64(kinds(t, pathV6, func(n uint16) Flow { return overIPv6(50000 + n) })), 4, 8)
	})
	t.Run("so does the flow label", func(t *testing.T) {
		run(t, "for r in leaf1 spine1 spine2; do ip netns exec $r sysctl -qw net.ipv6.fib_multipath_hash_policy=0; done")
		rig.Equal(t, "the paths without a label", kinds(t, pathV6, func(n uint16) Flow { return overIPv6(50000 + n) }), 1)
		rig.Within(t, "the paths with labels", float64(kinds(t, pathV6, func(n uint16) Flow {
			f := overIPv6(50000)
			f.FlowLabel = 1 + uint32(n)
			return f
		})), 4, 8)
	})
	t.Run("no packet has another class, or reaches the host", func(t *testing.T) {
		counters := run(t, "ip netns exec leaf1 nft list table inet seen; ip netns exec far nft list table inet seen")
		rig.Equal(t, "the counters at 0 in "+counters, strings.Count(counters, "packets 0 "), 3)
	})
	t.Run("RFC 5837 names the ports", func(t *testing.T) {
		if _, err := os.Stat("/proc/sys/net/ipv4/icmp_errors_extension_mask"); err != nil {
			t.Skip("this kernel's routers cannot send it")
		}
		const set = "for r in spine1 spine2; do ip netns exec $r sysctl -qw net.ipv4.icmp_errors_extension_mask=%d net.ipv6.icmp.errors_extension_mask=%[1]d; done"
		run(t, fmt.Sprintf(set, 1))
		defer run(t, fmt.Sprintf(set, 0))
		matches(t, settled(t, overIPv4(50000)), `198\.18\.1\.1 198\.19\.1\d(1\.2@swp1|2\.2@swp2) 198\.19\.2\d\d\.1`)
		matches(t, settled(t, overIPv6(50000)), `\S+ 2001:db8:19:1\d(1::2@swp1|2::2@swp2) [^@]+`)
	})
	t.Run("a silent router leaves a gap, and a dead link cuts the trace short", func(t *testing.T) {
		drop := func(router, hook, match string) {
			run(t, fmt.Sprintf("ip netns exec %s nft 'table inet %s { chain c { type filter hook %[2]s priority 0; %s drop; }; }'", router, hook, match))
		}
		drop("spine1", "output", "icmp type time-exceeded")
		drop("spine2", "output", "icmp type time-exceeded")
		rig.Eventually(t, func() (bool, string) {
			path := trace(t, overIPv4(50000))
			return regexp.MustCompile(`^198\.18\.1\.1 \* 198\.19\.2\d\d\.1$`).MatchString(string(path)), string(path)
		})
		drop("leaf2", "prerouting", "udp dport 4791")
		matches(t, trace(t, overIPv4(50000)), `(198\.18\.1\.1|\*) \* \*`)
		blind := overIPv4(50000)
		blind.Routers = 0
		drop("leaf1", "prerouting", "udp dport 4791")
		rig.Equal(t, "a blind trace that nobody answers", trace(t, blind), "")
	})
	t.Run("an address that the host lacks sends nothing", func(t *testing.T) {
		if _, err := Run(t.Context(), flow("198.18.1.9", "198.18.2.2", 50000)); err == nil {
			t.Error("no error")
		}
	})
}

func TestAnAnswerIsPutAtItsOwnHop(t *testing.T) {
	s := &socket{nonce: 7}
	other := &socket{nonce: 8}
	for name, c := range map[string]struct {
		before, want paths.Path
		quoted       []byte
	}{
		"in time":                          {"a *", "a r", s.packet(2)},
		"late":                             {"a * *", "a r *", s.packet(2)},
		"to another trace":                 {"a *", "a *", other.packet(2)},
		"to a packet that was never sent":  {"a *", "a *", s.packet(3)},
		"with no quote":                    {"a *", "a r", nil},
		"with no quote, and perhaps late":  {"a * *", "a * *", nil},
		"with zeros before an extension":   {"a *", "a r", make([]byte, 128)},
		"with no quote, after it was told": {"a b", "a b", nil},
	} {
		s.hops = c.before.Hops()
		s.place("r", c.quoted)
		rig.Equal(t, name, paths.Join(s.hops), c.want)
	}
}

// extension has one object of RFC 5837, and no checksum.
func extension(kind byte, body ...byte) []byte {
	return append([]byte{0x20, 0, 0, 0, 0, byte(4 + len(body)), 2, kind}, body...)
}

func TestTheIngressPort(t *testing.T) {
	name := []byte{8, 's', 'w', 'p', '3', 0, 0, 0}
	for want, e := range map[string][]byte{
		"swp3":       extension(0x0a, append([]byte{0, 0, 0, 9}, name...)...),
		"198.19.0.1": extension(0x04, 0, 1, 0, 0, 198, 19, 0, 1),
		"":           extension(0x8a, append([]byte{0, 0, 0, 9}, name...)...), // the port by which it would have left
	} {
		rig.Equal(t, "the port", ingressPort(e), want)
	}
}

func FuzzAnswer(f *testing.F) {
	f.Add([]byte{0, 0, 0, 0, 2, 11, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 2, 0, 0, 0, 198, 19, 0, 1}, append([]byte{0}, extension(0x02, 4, 'a', ' ', 0xff)...))
	f.Fuzz(func(t *testing.T, message, quoted []byte) {
		if hop, ok := ipv4.parse(message, quoted); ok && (len(paths.Path(hop).Hops()) != 1 || !paths.Path(hop).Valid()) {
			t.Errorf("%q is no hop", hop)
		}
	})
}
