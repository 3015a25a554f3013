package host

import (
	"cmp"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/internal/sysfs"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// GPU is a GPU as one adapter sees it.
type GPU struct {
	PCIAddress string
	// Distance is empty where sysfs hides it, as in most virtual machines.
	Distance spec.Distance
}

// GPUs lists the host's GPUs, with the one nearest to a device first.
// Where several are as near, the adapters of one model that share them take one each, in PCI order.
func (h *Inventory) GPUs(device string) (listed []GPU) {
	fs := h.treeOf(device)
	own, _ := fs.PCIPlace(device)
	gpus := fs.GPUs()
	if len(gpus) == 0 {
		return nil
	}
	best := nearest(own, gpus)
	before := 0
	names, _ := fs.DeviceNames() // without them, the device takes the first
	for _, name := range names {
		other, ok := fs.PCIPlace(name)
		if ok && other.Address < own.Address && other.Product == own.Product && !fs.VirtualFunction(name) && slices.Equal(nearest(other, gpus), best) {
			before++
		}
	}
	first := best[before%len(best)]
	for _, gpu := range gpus {
		at := len(listed)
		if gpu.Address == first {
			at = 0
		}
		listed = slices.Insert(listed, at, GPU{gpu.Address, distance(own, gpu)})
	}
	return listed
}

// shared counts what two devices have in common above them, from the host bridge down.
func shared(a, b sysfs.PCIPlace) (n int) {
	for n < min(len(a.Above), len(b.Above)) && a.Above[n] == b.Above[n] {
		n++
	}
	return n
}

func apartInNUMA(a, b sysfs.PCIPlace) bool {
	return a.NUMANode >= 0 && b.NUMANode >= 0 && a.NUMANode != b.NUMANode
}

// nearest returns the addresses of all the GPUs that no other is nearer than.
func nearest(adapter sysfs.PCIPlace, gpus []sysfs.PCIPlace) (addresses []string) {
	closeness := func(gpu sysfs.PCIPlace) int {
		if apartInNUMA(adapter, gpu) {
			return -1
		}
		return shared(adapter, gpu)
	}
	most := closeness(slices.MaxFunc(gpus, func(a, b sysfs.PCIPlace) int { return cmp.Compare(closeness(a), closeness(b)) }))
	for _, gpu := range gpus {
		if closeness(gpu) == most {
			addresses = append(addresses, gpu.Address)
		}
	}
	return addresses
}

func distance(adapter, gpu sysfs.PCIPlace) spec.Distance {
	switch {
	case apartInNUMA(adapter, gpu):
		return spec.OtherNode
	case shared(adapter, gpu) > 1:
		return spec.SameSwitch
	case len(adapter.Above) > 1 && len(gpu.Above) > 1:
		return spec.SameProcessor
	}
	return ""
}
