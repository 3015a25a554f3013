package sysfs

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const pciDevices = "bus/pci/devices"

// PCIPlace is where a device sits among a host's PCI bridges.
type PCIPlace struct {
	Address string
	// Above holds its host bridge, such as pci0000:00, and then each bridge down to it.
	Above    []string
	NUMANode int // -1 where unknown
	// Product is its vendor's and its own ID.
	Product string
}

func placeOf(link string) (place PCIPlace, ok bool) {
	dir, err := filepath.EvalSymlinks(link)
	if err != nil || !pciAddress.MatchString(filepath.Base(dir)) {
		return PCIPlace{NUMANode: -1}, false
	}
	place = PCIPlace{Address: filepath.Base(dir), NUMANode: -1, Product: hint(dir+"/vendor") + " " + hint(dir+"/device")}
	if node, err := strconv.Atoi(hint(dir + "/numa_node")); err == nil {
		place.NUMANode = node
	}
	top := dir
	for _, bridge := range bridgesAbove(dir) {
		place.Above, top = append(place.Above, filepath.Base(bridge)), bridge
	}
	place.Above = append(place.Above, filepath.Base(filepath.Dir(top)))
	slices.Reverse(place.Above)
	return place, true
}

// PCIPlace returns that of an RDMA device. A software device has none.
func (f FS) PCIPlace(device string) (PCIPlace, bool) { return placeOf(f.devicePath(device, "device")) }

// GPUs lists NVIDIA's display and 3D controllers, in order of address. Their audio functions and NVSwitches are of other classes.
func (f FS) GPUs() (gpus []PCIPlace) {
	const nvidia, displayClass = "0x10de", "0x03"
	all := filepath.Join(f.root, pciDevices)
	entries, _ := os.ReadDir(all) // a host without PCI has none
	for _, entry := range entries {
		link := filepath.Join(all, entry.Name())
		if hint(link+"/vendor") != nvidia || !strings.HasPrefix(hint(link+"/class"), displayClass) {
			continue
		}
		if place, ok := placeOf(link); ok {
			gpus = append(gpus, place)
		}
	}
	return gpus
}

// GPUDriver is what sysfs shows of NVIDIA's kernel modules.
type GPUDriver struct {
	Loaded bool
	// Open says that they are the open ones, which alone can export a dma-buf.
	Open bool
	// Peermem says that nvidia-peermem, or the older nv_peer_mem, is loaded.
	Peermem bool
}

// GPUDriver reads that. The closed modules taint the kernel as proprietary.
func (f FS) GPUDriver() GPUDriver {
	loaded := func(module string) bool {
		_, err := os.Stat(filepath.Join(f.root, "module", module))
		return err == nil
	}
	d := GPUDriver{Loaded: loaded("nvidia"), Peermem: loaded("nvidia_peermem") || loaded("nv_peer_mem")}
	d.Open = d.Loaded && !strings.Contains(hint(filepath.Join(f.root, "module/nvidia/taint")), "P")
	return d
}
