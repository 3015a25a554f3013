package standin

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// GPU describes one of NVIDIA's.
type GPU struct {
	PCI string
	// Bridges lead to it from the host bridge, as for a [Device].
	Bridges  []string
	NUMANode int
	// Memory is what each process may allocate. The default is 1 GiB.
	Memory uint64
	// DMABuf is as with the open kernel modules. Without it, an adapter needs [Host.LoadPeermem].
	DMABuf bool
	// Start is how long cuInit takes for it.
	Start time.Duration
}

func pciPath(bridges []string, address string) string {
	return filepath.Join("devices", "pci0000:00", filepath.Join(bridges...), address)
}

// AddGPU plugs one in, and gives the processes of later calls of Env libcuda.so.1.
func (h *Host) AddGPU(g GPU) {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	h.libCUDA = true
	dir, taint := pciPath(g.Bridges, g.PCI), "POE"
	if g.DMABuf {
		taint = "OE"
	}
	h.writeAttribute(dir, "vendor", "0x10de")
	h.writeAttribute(dir, "class", "0x030200")
	h.writeAttribute(dir, "numa_node", strconv.Itoa(g.NUMANode))
	h.writeAttribute(dir, "standin_gpu", fmt.Sprint(strings.ToUpper(g.PCI), " ", cmp.Or(g.Memory, 1<<30), flag(g.DMABuf), g.Start.Milliseconds()))
	h.writeLink(filepath.Join("bus/pci/devices", g.PCI), filepath.Join("../../..", dir))
	h.writeAttribute("module/nvidia", "taint", taint)
}

// LoadPeermem lets ibv_reg_mr take a GPU's memory.
func (h *Host) LoadPeermem() {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	h.writeAttribute("module/nvidia_peermem", "initstate", "live")
}
