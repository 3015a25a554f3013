package device

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/pairing"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// host makes RoCE ports p0, p1 and so on. "!" before an address marks a port that is down, and "-" one that was never cabled.
func hostWith(rails []spec.Rail, addresses ...string) (ports []spec.Port) {
	for i, address := range addresses {
		p := spec.Port{PortID: spec.PortID{Device: fmt.Sprint("p", i), Number: 1}, LinkLayer: spec.RoCE, State: spec.StateActive, WasActive: address[0] != '-', MTU: 4096}
		if address[0] == '!' || address[0] == '-' {
			p.State = spec.StateDown
		}
		if prefix, err := netip.ParsePrefix(strings.TrimLeft(address, "!-")); err == nil {
			p.Addresses, p.GIDs = []netip.Prefix{prefix}, []spec.GID{{Type: spec.GIDRoCEv2, Addr: prefix.Addr()}}
		}
		ports = append(ports, p)
	}
	pairing.NameRails(ports, rails)
	return ports
}

func TestWhichPortsArePaired(t *testing.T) {
	const a1, a2, b1, b2, b3 = "198.18.1.1/24", "198.18.2.1/24", "198.18.1.2/24", "198.18.2.2/24", "198.18.3.2/24"
	rail := func(name, subnet string) spec.Rail {
		return spec.Rail{Name: name, Subnets: []netip.Prefix{netip.MustParsePrefix(subnet)}}
	}
	routed := []spec.Rail{rail("r0", "198.18.0.0/23"), rail("r1", "198.18.2.0/23")}
	for name, c := range map[string]struct {
		ours, theirs []spec.Port
		device, want string
	}{
		"by subnet, not by name":       {hostWith(nil, a1, a2), hostWith(nil, b2, b1), "p0", "p0 p1"},
		"the peer lacks the rail":      {hostWith(nil, a1, a2), hostWith(nil, b2), "p0", "no_device peer"},
		"any rail that both have":      {hostWith(nil, a1, a2), hostWith(nil, b2), "", "p1 p0"},
		"a routed subnet, by place":    {hostWith(nil, a1, a2), hostWith(nil, b1, b3), "p1", "p1 p1"},
		"configured rails":             {hostWith(routed, a1, a2), hostWith(routed, b3, "198.18.0.2/24"), "p0", "p0 p1"},
		"a configured rail is missing": {hostWith(routed, a1), hostWith(routed, b3), "p0", "no_device peer"},
		"one flat subnet":              {hostWith(nil, a1, "198.18.1.11/24"), hostWith(nil, b1, "198.18.1.12/24"), "p1", "p1 p1"},
		"past a port never cabled":     {hostWith(nil, a1), hostWith(nil, "-"+b1, "198.18.1.12/24"), "p0", "p0 p1"},
		"a working pair comes first":   {hostWith(nil, a1, a2), hostWith(nil, "!"+b1, b2), "", "p1 p1"},
		"the peer's port is down":      {hostWith(nil, a1, a2), hostWith(nil, "!"+b1, b2), "p0", "port_down peer"},
		"down with no address":         {hostWith(nil, a1, a2), hostWith(nil, "-", b2), "p0", "port_down peer"},
		"ours is down":                 {hostWith(nil, "!"+a1), hostWith(nil, b1), "", "port_down local"},
		"a /31 for each cable":         {hostWith(nil, "198.18.1.0/31", "198.18.1.2/31"), hostWith(nil, "198.18.1.3/31", "198.18.1.4/31"), "p1", "p1 p0"},
		"two families":                 {hostWith(nil, a1), hostWith(nil, "fd00::2/64"), "", "no_path path"},
	} {
		s := spec.Spec{Path: spec.Path{Device: spec.Opt[string]{Value: c.device, Set: c.device != ""}}}
		path, _, err := Choose(pairing.NewBook("a"), s, c.ours, spec.Host{Ports: c.theirs}, Asking{NoTrials: true})
		got := path.Local.Device + " " + path.Peer.Device
		if failure, ok := errors.AsType[*spec.Failure](err); ok {
			got = fmt.Sprint(failure.Reason, " ", failure.Side)
		}
		if got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

func TestRailNames(t *testing.T) {
	var got []string
	for _, p := range hostWith([]spec.Rail{{Name: "mine", Devices: []string{"p3/1"}}}, "198.18.1.1/24", "198.18.2.1/31", "-", "198.18.4.1/24") {
		got = append(got, p.Rail)
	}
	if want := "[198.18.1.0/24 roce-1 roce-2 mine]"; fmt.Sprint(got) != want {
		t.Errorf("%v, want %s", got, want)
	}
}
