//go:build cgo

package verbs

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/internal/host"
	"github.com/fabric-exporter/fabric_exporter/internal/printable"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/cuda"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/ibverbs"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// gpuChoice is the GPU of one end, before CUDA has been asked.
type gpuChoice struct {
	// GPU is an index or a PCI address. It is empty for an end in host memory.
	GPU spec.GPU
	// Places are the host's GPUs as its adapter sees them.
	Places []host.GPU
}

// allowGPU fails where a test asks for a GPU that this host keeps to itself.
func (t transport) allowGPU(asked spec.Opt[spec.GPU]) error {
	if asked.Set && !t.host.AllowsGPU() {
		return spec.Fail(spec.Denied, spec.SideLocal, "Tests may not use the GPUs of this end, since they take memory from its jobs. "+
			"Set allow_gpu: true in its configuration.")
	}
	return nil
}

func (t transport) chooseGPU(asked spec.Opt[spec.GPU], device string) (gpuChoice, error) {
	if err := t.allowGPU(asked); err != nil || !asked.Set {
		return gpuChoice{}, err
	}
	choice := gpuChoice{asked.Value, t.host.GPUs(device)}
	switch {
	case choice.GPU != spec.NearestGPU:
	case len(choice.Places) == 0:
		return choice, spec.Fail(spec.NoDevice, spec.SideLocal, "No GPU is nearest to %s, since sysfs shows no NVIDIA GPU.", device)
	default:
		choice.GPU = spec.GPU(choice.Places[0].PCIAddress)
	}
	return choice, nil
}

// find starts CUDA, so it runs only in a helper.
func (c gpuChoice) find() (cuda.Device, error) {
	devices, err := cuda.Devices()
	switch {
	case errors.Is(err, cuda.ErrNoLibrary):
		return cuda.Device{}, spec.Fail(spec.Unsupported, spec.SideLocal, "%v. It comes with NVIDIA's driver.", err)
	case err != nil:
		return cuda.Device{}, spec.Fail(spec.NoDevice, spec.SideLocal,
			"CUDA finds no GPU (%v). Check nvidia-smi, and that this process may open /dev/nvidia*.", err)
	}
	index, byIndex := c.GPU.Index()
	var seen []string
	for _, d := range devices {
		if (byIndex && d.Index == index) || spec.GPU(d.PCIAddress) == c.GPU {
			return d, nil
		}
		seen = append(seen, fmt.Sprintf("%d (%s)", d.Index, d.PCIAddress))
	}
	return cuda.Device{}, spec.Fail(spec.NoDevice, spec.SideLocal, "CUDA has no GPU %s. It has %s.", c.GPU, strings.Join(seen, ", "))
}

// newGPURegion is [ibverbs.Domain.NewRegion] in the end's GPU.
func (e *end) newGPURegion(size int, access ibverbs.Access) (ibverbs.Region, error) {
	device, err := e.gpu.find()
	if err != nil {
		return ibverbs.Region{}, err
	}
	memory, err := device.Allocate(size)
	if err != nil {
		return ibverbs.Region{}, spec.Fail(spec.Resources, spec.SideLocal,
			"GPU %d cannot allocate %s (%v). A job may be using its memory, or have it in exclusive mode.",
			device.Index, spec.Size(size), err)
	}
	ways := []spec.Registration{spec.DMABuf, spec.Peermem}
	if asked := e.job.Spec.GPURegistration.Or(spec.RegisterAuto); asked != spec.RegisterAuto {
		ways = []spec.Registration{asked}
	}
	if e.self.GPU != nil { // both regions of an end go the same way
		ways = []spec.Registration{e.self.GPU.Registration}
	}
	var tried []string
	for _, way := range ways {
		region, err := e.register(way, memory, size, access)
		if err == nil {
			e.self.GPU = &spec.GPUMemory{Index: device.Index, PCIAddress: device.PCIAddress, Name: device.Name, Registration: way,
				Distance: e.gpu.distanceOf(device)}
			return region, nil
		}
		tried = append(tried, fmt.Sprintf("By %s: %v. %s", way, err, registrationNeeds[way]))
	}
	return ibverbs.Region{}, e.unsupported("cannot register the memory of GPU %d. %s", device.Index, strings.Join(tried, " "))
}

var registrationNeeds = map[spec.Registration]string{
	spec.DMABuf:  "That needs NVIDIA's open kernel modules, Linux 5.12 and rdma-core 34.",
	spec.Peermem: "That needs the kernel module nvidia-peermem.",
}

func (e *end) register(way spec.Registration, memory cuda.Memory, size int, access ibverbs.Access) (ibverbs.Region, error) {
	if way == spec.Peermem {
		return e.domain.Register(memory.Addr, size, access)
	}
	buffer, err := memory.Export()
	if err != nil {
		return ibverbs.Region{}, err
	}
	defer buffer.Close() // the region keeps its own reference
	return e.domain.RegisterDMABuf(buffer, memory.Addr, size, access)
}

func (c gpuChoice) distanceOf(d cuda.Device) spec.Distance {
	if i := slices.IndexFunc(c.Places, func(p host.GPU) bool { return p.PCIAddress == d.PCIAddress }); i >= 0 {
		return c.Places[i].Distance
	}
	return ""
}

// peerGPU vets what a responder says of its memory. It must be a GPU's exactly where that was asked for.
func peerGPU(s spec.Spec, told *spec.GPUMemory) (_ *spec.GPUMemory, valid bool) {
	if told == nil || !s.PeerGPU.Set {
		return nil, told == nil && !s.PeerGPU.Set
	}
	memory := *told
	memory.Name, memory.PCIAddress = printable.Name(memory.Name), printable.Name(memory.PCIAddress)
	if memory.Distance.Explain() == "" {
		memory.Distance = ""
	}
	return &memory, memory.Registration == spec.DMABuf || memory.Registration == spec.Peermem
}

// distanceNotes tell of a GPU that cannot reach the adapter's full rate.
func distanceNotes(route spec.Route) (notes []string) {
	for i, memory := range []*spec.GPUMemory{route.GPU, route.PeerGPU} {
		if memory != nil && memory.Distance != "" && memory.Distance != spec.SameSwitch {
			notes = append(notes, fmt.Sprintf("%s GPU %d is %s, which lowers the bandwidth on many hosts.",
				[]string{"This end's", "The peer's"}[i], memory.Index, memory.Distance.Explain()))
		}
	}
	return notes
}
