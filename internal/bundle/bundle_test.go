package bundle

import (
	"encoding/json"
	"net"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/internal/sysfs"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func TestADisguiseKeepsWhatBelongsTogether(t *testing.T) {
	port := func(address string) spec.Port {
		own := netip.MustParsePrefix(address)
		return spec.Port{PortID: spec.PortID{Device: "rocexb83fd20300a1b2c0", Number: 1}, LinkLayer: spec.RoCE, Rail: "hall-b", RailConfigured: true,
			Addresses: []netip.Prefix{own}, GIDs: []spec.GID{{Addr: own.Addr()}}}
	}
	b := newDisguise("gpu17.example.org", unix.Utsname{}).bundle(Bundle{
		Kernel: "6.12.0-gpu17",
		Devices: []Device{{Name: "rocexb83fd20300a1b2c0", Ports: []spec.Port{port("10.20.1.7/16"), port("10.20.9.8/16"), port("10.21.0.1/31"), port("2001:db8::7/64")},
			Files: map[string]string{
				"node_desc": "gpu17 HCA-1", "node_guid": "b83f:d203:00a1:b2c0", "sys_image_guid": "not 10.20.1.7", "device/net/enxb83fd2a1b2c0/dev_port": "0",
				"ports/1/gids/0": "fe80:0000:0000:0000:ba3f:d2ff:fea1:b2c0", "ports/1/gids/3": "0000:0000:0000:0000:0000:ffff:0a14:0107",
				"ports/1/gid_attrs/ndevs/0": "enxb83fd2a1b2c0", "ports/1/counters/port_rcv_data": "123456789012345",
			}}},
		Interfaces: map[string]Interface{"enxb83fd2a1b2c0": {Files: map[string]string{"address": "b8:3f:d2:a1:b2:c0"}}},
	})
	text, err := json.Marshal(b)
	if err != nil {
		t.Fatal(err)
	}
	for _, secret := range []string{"gpu17", "b83f", "ba3f", "b8:3f", "b2c0", "10.2", "0a14", "2001:", "hall-b"} {
		if strings.Contains(string(text), secret) {
			t.Errorf("%q is left in %s", secret, text)
		}
	}
	d := b.Devices[0]
	mac, _ := net.ParseMAC(b.Interfaces[d.Files["ports/1/gid_attrs/ndevs/0"]].Files["address"])
	first := d.Ports[0].Addresses[0]
	for claim, holds := range map[string]bool{
		"one subnet stays one":           first.Contains(d.Ports[1].GIDs[0].Addr) && first.Addr() != d.Ports[1].GIDs[0].Addr,
		"another stays apart":            !first.Overlaps(d.Ports[2].Addresses[0]) && d.Ports[2].Addresses[0].Bits() == 31,
		"sysfs and verbs agree":          netip.MustParseAddr(d.Files["ports/1/gids/3"]).Unmap() == d.Ports[0].GIDs[0].Addr && d.Name == d.Ports[0].Device,
		"the GID follows from the MAC":   netip.MustParseAddr(d.Files["ports/1/gids/0"]) == sysfs.DefaultGID(mac),
		"a long counter stays as it was": d.Files["ports/1/counters/port_rcv_data"] == "123456789012345",
	} {
		if !holds {
			t.Errorf("want: %s, in %s", claim, text)
		}
	}
}

func TestReadRefusesWhatItCannotReplay(t *testing.T) {
	for text, want := range map[string]string{
		``:               "not a bundle",
		`{"version": 2}`: "version is 2",
		`{"version": 1, "devices": [{"name": "../x"}]}`:                        "not a file name",
		`{"version": 1, "devices": [{"name": "d", "files": {"../../x": ""}}]}`: "leads out",
		`{"version": 1, "interfaces": {"eth0": {"lower": ["a/b"]}}}`:           "not a file name",
	} {
		if _, err := Read(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", text, err, want)
		}
	}
}

// FuzzRead wants that no bundle that is accepted names a file outside the folder in which it is replayed.
func FuzzRead(f *testing.F) {
	f.Add(`{"version":1,"devices":[{"name":"mlx5_0","driver":"mlx5_core","files":{"ports/1/rate":"400"},"ports":[{"port":1,"gids":[{"address":"::1"}]}]}],
		"interfaces":{"bond0":{"lower":["eth0"],"files":{"mtu":"9000"}}}}`)
	f.Add(`{"version":1,"interfaces":{"":{"files":{"mtu":"9000"}}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		b, err := Read(strings.NewReader(text))
		if err != nil {
			return
		}
		inside := func(folder string, files map[string]string) {
			for path := range files {
				if !filepath.IsLocal(folder) || !filepath.IsLocal(path) {
					t.Errorf("%q in %q is accepted", path, folder)
				}
			}
		}
		for _, d := range b.Devices {
			inside(d.Name, d.Files)
		}
		for name, i := range b.Interfaces {
			inside(name, i.Files)
		}
	})
}
