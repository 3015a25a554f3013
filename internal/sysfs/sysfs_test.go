package sysfs

import (
	"errors"
	"io/fs"
	"math"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/internal/sysfs/sysfstest"
)

func tree(t *testing.T, listing string) FS { return New(sysfstest.New(t, listing).Root) }

func check[T any](t *testing.T, want, got T, failed Failures) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Addr{})); diff != "" || len(failed) > 0 {
		t.Errorf("failures: %v; (-want +got):\n%s", failed.Err(), diff)
	}
}

func TestDevice(t *testing.T) {
	f := tree(t, `
		[devices/0000:17:00.0]
		driver -> ../../bus/pci/drivers/mlx5_core
		numa_node = 0
		current_link_speed = 8 GT/s
		max_link_speed = 32.0 GT/s PCIe
		current_link_width = 16
		max_link_width = 16
		[class/infiniband/pf]
		device -> ../../../devices/0000:17:00.0
		fw_ver = 28.41.1000
		ports/10/state =
		ports/2/state =
		ports/02/state =
		ports/junk/state =
		[class/infiniband/vf/device]
		physfn -> ../0000:17:00.0
		numa_node = -1
		current_link_speed = Unknown
		current_link_width = 0
		max_link_width = 255
	`)
	pf, failed := f.Device("pf")
	check(t, Device{Name: "pf", Driver: "mlx5_core", Firmware: "28.41.1000", PCIAddress: "0000:17:00.0", PCIe: PCIeLink{8e9, 32e9, 16, 16}, Ports: []int{2, 10}}, pf, failed)
	vf, failed := f.Device("vf")
	check(t, Device{Name: "vf", NUMANode: -1, VirtualFunction: true}, vf, failed)
	check(t, []bool{true, false, false, true}, []bool{pf.PCIe.Degraded(), vf.PCIe.Degraded(), f.VirtualFunction("pf"), f.VirtualFunction("vf")}, nil)
}

func TestPort(t *testing.T) {
	f := tree(t, `
		[class/net]
		bond0/mtu = 9000
		bond0/speed = 50000
		ib1/mtu = 2044
		ib1/speed = 1
		[class/infiniband/d/device/net]
		ib0/dev_port = 0
		ib1.8001/dev_port = 1
		ib1/dev_port = 1
		[class/infiniband/d/ports/1]
		state = 4: ACTIVE
		link_layer = Ethernet
		rate = 40 Gb/sec (4X QDR)
		gid_attrs/ndevs/0 =
		gid_attrs/ndevs/10 = other
		gid_attrs/ndevs/9 = bond0
		[class/infiniband/d/ports/2]
		state = 2: INIT
		phys_state = 5: LinkUp
		link_layer = InfiniBand
		rate = 2.5 Gb/sec (1X SDR)
		[class/infiniband/d/ports/3]
		state = 1: DOWN
		link_layer = Ethernet
		rate = 10 Gb/sec (4X SDR)
		gid_attrs/ndevs/0 = ../net/bond0
	`)
	for _, want := range []Port{
		{Number: 1, State: StateActive, LinkLayer: Ethernet, Rate: 6.25e9, Netdev: Netdev{"bond0", 9000, 6.25e9, 0}},
		{Number: 2, State: StateInit, PhysicalState: PhysicalLinkUp, LinkLayer: InfiniBand, Rate: 312.5e6, Netdev: Netdev{"ib1", 2044, 125e3, 0}},
		{Number: 3, State: StateDown, LinkLayer: Ethernet},
	} {
		got, failed := f.Port("d", want.Number)
		check(t, want, got, failed)
	}
	check(t, "active, link up, state 9", StateActive.String()+", "+PhysicalLinkUp.String()+", "+State(9).String(), nil)
}

func TestCounterFolders(t *testing.T) {
	f := tree(t, "[class/infiniband/d/ports/1/hw_counters]\n[class/infiniband/d/ports/2]")
	check(t, [][]Folder{{Hardware}, nil}, [][]Folder{f.CounterFolders("d", 1), f.CounterFolders("d", 2)}, nil)
}

func TestWhichErrorsAreFailures(t *testing.T) {
	for errno, want := range map[unix.Errno]bool{unix.EINVAL: true, unix.EACCES: true, unix.ENODATA: true, unix.ENODEV: true, unix.EOPNOTSUPP: false, unix.ENOENT: false} {
		var failed Failures
		failed.add("file", errno)
		if got := errors.Is(failed.Err(), errno); got != want {
			t.Errorf("%v: failure is %t", errno, got)
		}
	}
	many := slices.Repeat(Failures{&fs.PathError{Op: "read", Path: "file", Err: unix.EINVAL}}, 500)
	if text := many.Err().Error(); !strings.HasSuffix(text, "; and 497 more") || len(text) > 200 {
		t.Errorf("got %q", text)
	}
}

func FuzzParsers(f *testing.F) {
	for _, seed := range []string{
		"", "0", "-1", "1e999", "18446744073709551616", "4: ACTIVE", "256: X", ":", "N/A", "0x1p9 Gb/sec", "NaN Gb/sec",
		"Inf Gb/sec", "-5 Gb/sec", "1e9 Gb/sec", "1.2.3 Gb/sec", ". Gb/sec", "Gb/sec", "100 Gb/sec (4X EDR)",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if rate, err := parseRate(text); !(rate >= 0) || math.IsInf(rate, 0) || (err != nil && rate != 0) {
			t.Errorf("rate %g, %v", rate, err)
		}
		if n, err := parseCounter(text); err != nil && n != 0 {
			t.Errorf("counter %d, %v", n, err)
		}
		if state, err := parseState[State](text); err != nil && state != 0 {
			t.Errorf("state %d, %v", state, err)
		}
	})
}
