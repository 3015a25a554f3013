package spec

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// GPU chooses a GPU: [NearestGPU], an index, or a PCI address as sysfs writes it.
type GPU string

// NearestGPU is the one that PCIe puts closest to the test's adapter.
const NearestGPU GPU = "nearest"

// Index returns the GPU's number, if that is how it was chosen.
func (g GPU) Index() (int, bool) {
	index, err := strconv.Atoi(string(g))
	return index, err == nil
}

// busID also takes the eight digits that nvidia-smi gives a domain.
var busID = regexp.MustCompile(`^(?:(?:0000)?([0-9a-f]{4}):)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])$`)

// ParseGPU reads nearest, an index, or a PCI address with or without its domain.
func ParseGPU(text string) (GPU, error) {
	const mostGPUs = 256
	lower := strings.ToLower(text)
	if index, err := strconv.Atoi(lower); err == nil && index >= 0 && index < mostGPUs {
		return GPU(strconv.Itoa(index)), nil
	}
	if m := busID.FindStringSubmatch(lower); m != nil {
		return GPU(cmp.Or(m[1], "0000") + ":" + m[2]), nil
	}
	if GPU(lower) != NearestGPU {
		return "", fmt.Errorf("%q does not name a GPU: give %s", text, acceptsGPU)
	}
	return NearestGPU, nil
}

const acceptsGPU = "an index, a PCI address such as 0000:3b:00.0, or nearest"

var gpuChoice = syntax[GPU]{acceptsGPU, ParseGPU, func(g GPU) string { return string(g) }}

// Registration is how an adapter is given a GPU's memory. A Result never names auto.
type Registration string

// The ways to register.
const (
	RegisterAuto Registration = "auto"
	DMABuf       Registration = "dmabuf"
	Peermem      Registration = "peermem"
)

// GPUs holds the options that put a test's payload in GPU memory.
type GPUs struct {
	GPU             Opt[GPU]
	PeerGPU         Opt[GPU]
	GPURegistration Opt[Registration]
}

// OnGPU reports whether either end uses GPU memory.
func (s Spec) OnGPU() bool { return s.GPU.Set || s.PeerGPU.Set }

// GPUStart is how long CUDA may take to start at one end. Without persistence mode it first wakes the GPU.
const GPUStart = 15 * time.Second

// Margin returns what the default timeout adds to the duration.
func (s Spec) Margin() time.Duration {
	margin := TimeoutMargin
	for _, end := range []Opt[GPU]{s.GPU, s.PeerGPU} {
		if end.Set {
			margin += GPUStart
		}
	}
	return margin
}

// The processor cannot touch a GPU's memory, which write_lat would poll, and where ud would put the header that names a packet's sender.
var gpuTests = over([]Test{SendLat, SendBW, WriteBW, ReadLat, ReadBW}, RC, UC)

var gpuOptions = grouped("GPU",
	Option{Name: "gpu", Default: "none: host memory", varying: true, local: true, scope: gpuTests,
		Help:  "Keep this end's payload in the memory of this NVIDIA GPU. It needs allow_gpu.",
		field: gpuChoice.at(func(s *Spec) *Opt[GPU] { return &s.GPU })},
	Option{Name: "peer_gpu", Default: "none: host memory", varying: true, scope: gpuTests,
		Help:  "Keep the peer's payload in the memory of this GPU of the peer. The peer needs allow_gpu.",
		field: gpuChoice.at(func(s *Spec) *Opt[GPU] { return &s.PeerGPU })},
	Option{Name: "gpu_registration", Default: string(RegisterAuto), scope: gpuTests,
		Help:  "How the GPU's memory is registered with the adapter. auto tries dma-buf, and then nvidia-peermem.",
		field: choice(RegisterAuto, DMABuf, Peermem).at(func(s *Spec) *Opt[Registration] { return &s.GPURegistration })},
)

func (s Spec) gpuConflict() error {
	switch {
	case !s.OnGPU() && s.GPURegistration.Set:
		return refuse("gpu_registration", "it needs gpu or peer_gpu")
	case s.OnGPU() && s.Verify.Value:
		return refuse("verify", "the processor cannot read a payload in GPU memory")
	case s.OnGPU() && s.Inline.Value > 0:
		return refuse("inline", "the processor cannot copy a payload out of GPU memory")
	}
	return nil
}

// Distance is what lies between a GPU and an adapter.
type Distance string

// The distances, the shortest first.
const (
	SameSwitch    Distance = "pcie_switch"     // their traffic can stay below one PCIe switch
	SameProcessor Distance = "processor"       // it passes a processor's root complex
	OtherNode     Distance = "other_numa_node" // it also crosses between NUMA nodes
)

// Explain continues "the GPU is".
func (d Distance) Explain() string {
	return map[Distance]string{
		SameSwitch:    "on the adapter's PCIe switch",
		SameProcessor: "on the far side of the processor from the adapter",
		OtherNode:     "on another NUMA node than the adapter",
	}[d]
}

// GPUMemory says where one end kept its payload.
type GPUMemory struct {
	Index        int          `json:"index"`
	PCIAddress   string       `json:"pci_address"`
	Name         string       `json:"name"`
	Registration Registration `json:"registration"`
	// Distance is empty where sysfs does not show it.
	Distance Distance `json:"distance,omitempty"`
}

func (m GPUMemory) String() string {
	return fmt.Sprintf("GPU %d (%s, %s) by %s", m.Index, m.Name, m.PCIAddress, m.Registration)
}
