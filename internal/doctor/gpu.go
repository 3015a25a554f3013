package doctor

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/internal/host"
	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// checkGPUs tells whether GPUDirect RDMA can work, and at its full rate. It starts no CUDA.
func (e *exam) checkGPUs() {
	allowed, gpus := e.config.Policy.AllowGPU, e.host.FS().GPUs()
	wanted := e.uses(func(s spec.Spec) bool { return s.GPU.Set })
	switch {
	case wanted && !allowed:
		e.add(Fix, "gpu", "", "A module has the option gpu, and tests may not use this host's GPUs.").Fix = "Set allow_gpu: true."
	case len(gpus) > 0 && !allowed:
		e.add(Note, "gpu", "", "Tests may not use this host's %s.", count(len(gpus), "GPU")).Fix = "To test GPU memory, set allow_gpu: true."
	}
	if len(gpus) == 0 {
		if wanted {
			e.add(Fix, "gpu", "", "A module has the option gpu, and this host has no NVIDIA GPU.").Fix = "Leave the option out on this host."
		}
		return
	}
	if err := e.system.loadLibrary(probe.LibCUDA); err != nil {
		e.add(fixIf(allowed), "library", "libcuda", "libcuda cannot be loaded (%v). Only tests of GPU memory need it.", err).Fix = "Install NVIDIA's driver."
	}
	e.checkGPUDriver(allowed)
	nearest := map[string]host.GPU{} // by device
	for _, port := range e.ports {
		if _, done := nearest[port.Device]; done || port.LeftOut != "" || port.PCIAddress == "" {
			continue
		}
		if ranked := e.host.GPUs(port.Device); len(ranked) > 0 {
			nearest[port.Device] = ranked[0]
			e.checkGPUDistance(port.Device, ranked[0])
		}
	}
	e.checkACS(nearest)
}

func (e *exam) checkGPUDriver(allowed bool) {
	switch driver := e.host.FS().GPUDriver(); {
	case !driver.Loaded:
		e.add(fixIf(allowed), "gpu", "driver", "NVIDIA's kernel module is not loaded.").Fix = "Install NVIDIA's driver, and run nvidia-smi."
	case driver.Peermem:
		e.add(OK, "gpu", "peermem", "nvidia-peermem is loaded, so adapters can reach GPU memory.")
	case driver.Open:
		e.add(OK, "gpu", "peermem", "nvidia-peermem is not loaded. NVIDIA's open kernel modules are, so adapters can reach GPU memory by dma-buf.")
	default:
		e.add(fixIf(allowed), "gpu", "peermem", "Adapters cannot reach GPU memory: nvidia-peermem is not loaded, "+
			"and NVIDIA's closed kernel modules have no dma-buf.").
			Fix = "`modprobe nvidia-peermem`, or install the open kernel modules."
	}
}

func (e *exam) checkGPUDistance(device string, gpu host.GPU) {
	switch gpu.Distance {
	case spec.SameSwitch:
		e.add(OK, "gpu", device, "The GPU nearest to %s is %s, %s.", device, gpu.PCIAddress, gpu.Distance.Explain())
	case "":
		e.add(Note, "gpu", device, "PCIe does not show which GPU is nearest to %s, as in a virtual machine. Tests take %s.", device, gpu.PCIAddress).
			Fix = "If `nvidia-smi topo -m` says otherwise, name the GPU in place of nearest."
	default:
		e.add(Note, "gpu", device, "The GPU nearest to %s is %s, %s. That lowers the bandwidth on many hosts.", device, gpu.PCIAddress, gpu.Distance.Explain()).
			Fix = "If the adapter is meant for GPU traffic, move it to a slot on a GPU's PCIe switch."
	}
}

const turnACSOff = "On a GPU host without virtual machines, turn ACS off in the firmware's setup."

// checkACS reads the bridges above each adapter and its GPU.
func (e *exam) checkACS(nearest map[string]host.GPU) {
	var redirecting []string
	tree, seen := e.host.FS(), false
	for device, gpu := range nearest {
		ofAdapter, known, errAdapter := tree.RedirectingBridges(device)
		ofGPU, _, errGPU := tree.RedirectingBridgesOfGPU(gpu.PCIAddress)
		if err := errors.Join(errAdapter, errGPU); errors.Is(err, fs.ErrPermission) {
			e.add(Note, "acs", "", "Only root can read whether ACS slows traffic between the GPUs and the adapters.").Fix = "Run doctor as root."
			return
		} else if err == nil {
			redirecting, seen = slices.Concat(redirecting, ofAdapter, ofGPU), seen || known
		}
	}
	slices.Sort(redirecting)
	if len(redirecting) > 0 {
		e.add(Note, "acs", "gpu", "ACS at %s sends traffic between GPUs and adapters through the processor, which slows GPUDirect RDMA.",
			strings.Join(slices.Compact(redirecting), ", ")).Fix = turnACSOff
	} else if seen {
		e.add(OK, "acs", "gpu", "ACS redirects nothing between the adapters and their nearest GPUs.")
	}
}
