package sysfs

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
)

// Device is an RDMA device. A field is zero where sysfs does not tell.
type Device struct {
	Name       string
	Driver     string // of the hardware, such as mlx5_core; rdma_rxe for Soft-RoCE
	Firmware   string
	Board      string
	Model      string // hca_type
	GUID       string // the node's, as in 0002:c903:00a1:b2c0
	PCIAddress string
	NUMANode   int // -1 where unknown
	PCIe       PCIeLink
	Ports      []int
	// VirtualFunction is as [FS.VirtualFunction] gives it.
	VirtualFunction bool
}

// PCIeLink is a device's link beside the best that the device can do. Zero is unknown.
type PCIeLink struct {
	Speed, MaxSpeed float64 // transfers per second on each lane
	Width, MaxWidth int     // lanes
}

// Degraded reports whether the link is known to be slower or narrower than the device allows.
func (l PCIeLink) Degraded() bool {
	return (l.Speed > 0 && l.Speed < l.MaxSpeed) || (l.Width > 0 && l.Width < l.MaxWidth)
}

var pciAddress = regexp.MustCompile(`^[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]$`)

// DeviceNames lists the RDMA devices, and opens nothing below them. A host without RDMA has none.
func (f FS) DeviceNames() ([]string, Failures) {
	var failed Failures
	names := failed.list(f.devicePath(""))
	return names, failed
}

// VirtualFunction reports whether the device is a virtual function of a PCI
// device of this host. One that was handed to a virtual machine is not, there.
func (f FS) VirtualFunction(device string) bool {
	_, err := os.Lstat(f.devicePath(device, "device/physfn"))
	return err == nil
}

// ManagesSwitch reports whether the device's VPD marks it as the management function of an NVSwitch.
// Only root may read that file, and the read is slow.
func (f FS) ManagesSwitch(device string) bool {
	vpd, _ := os.ReadFile(f.devicePath(device, "device/vpd")) // without it there is no mark
	return bytes.Contains(vpd, []byte("SMDL=SW_MNG"))
}

// VerbsFile is a device's entry under class/infiniband_verbs.
type VerbsFile struct {
	Name string // such as uverbs0, which is also its name in /dev/infiniband
	ABI  string // the version of its driver's interface, which a provider must know
	// InDev says that it stands for a character device, which should be in /dev.
	InDev bool
}

// VerbsFiles gives them by device. A device that only manages the subnet, such as smi1, has none.
func (f FS) VerbsFiles() map[string]VerbsFile {
	files, dir := map[string]VerbsFile{}, filepath.Join(f.root, "class/infiniband_verbs")
	for _, name := range new(Failures).list(dir) {
		if device := hint(filepath.Join(dir, name, "ibdev")); device != "" {
			files[device] = VerbsFile{name, hint(filepath.Join(dir, name, "abi_version")), hint(filepath.Join(dir, name, "dev")) != ""}
		}
	}
	return files
}

// PortNumbers lists a device's ports in order.
func (f FS) PortNumbers(device string) ([]int, Failures) {
	var failed Failures
	ports := numbered(failed.list(f.devicePath(device, "ports")))
	slices.Sort(ports)
	return ports, failed
}

// Device describes a device, without its counters.
func (f FS) Device(name string) (Device, Failures) {
	ports, failed := f.PortNumbers(name)
	dir := f.devicePath(name) + "/"
	d := Device{
		Name:     name,
		Driver:   linkName(dir + "device/driver"),
		Firmware: failed.text(dir + "fw_ver"),
		Board:    failed.text(dir + "board_id"),
		Model:    failed.text(dir + "hca_type"),
		GUID:     hint(dir + "node_guid"),
		NUMANode: -1,
		Ports:    ports,

		VirtualFunction: f.VirtualFunction(name),
	}
	// Soft-RoCE has no hardware, or on older kernels borrows that of its network interface.
	if hint(dir+"parent") != "" && hint(dir+"node_desc") == "rxe" {
		d.Driver = "rdma_rxe"
		return d, failed
	}
	if address := linkName(dir + "device"); pciAddress.MatchString(address) {
		d.PCIAddress = address
	}
	if node, err := strconv.Atoi(hint(dir + "device/numa_node")); err == nil && node >= 0 {
		d.NUMANode = node
	}
	d.PCIe = PCIeLink{
		Speed: linkSpeed(dir + "device/current_link_speed"), MaxSpeed: linkSpeed(dir + "device/max_link_speed"),
		Width: linkWidth(dir + "device/current_link_width"), MaxWidth: linkWidth(dir + "device/max_link_width"),
	}
	return d, failed
}

// linkSpeed reads "16.0 GT/s PCIe" or "8 GT/s". A virtual function says "Unknown".
func linkSpeed(path string) float64 {
	gigatransfers, _ := quantity(hint(path), "GT/s")
	return gigatransfers * 1e9
}

// linkWidth drops the 0, 63 and 255 that stand for unknown.
func linkWidth(path string) int {
	const widest = 32
	if lanes := positive(hint(path)); lanes <= widest {
		return lanes
	}
	return 0
}
