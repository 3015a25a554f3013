//go:build cgo

package loop

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/cputime"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Placement is where a loop runs: on CPU if that is set, else on the cores of Node that the process may use.
type Placement struct {
	CPU  spec.Opt[int]
	Node int // or AnyNode
}

func onThread(place Placement, body func()) (cores float64, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil && place.CPU.Set {
		return 0, fmt.Errorf("reading the cores that the process may use: %w", err)
	}
	var wanted unix.CPUSet
	for _, cpu := range place.cores() {
		if allowed.IsSet(cpu) {
			wanted.Set(cpu)
		}
	}
	if wanted.Count() > 0 && wanted != allowed {
		err = unix.SchedSetaffinity(0, &wanted)
		defer func() { _ = unix.SchedSetaffinity(0, &allowed) }() // the thread goes back to the runtime
	}
	if place.CPU.Set && (err != nil || wanted.Count() == 0) {
		return 0, spec.Fail(spec.Resources, spec.SideLocal, "The process may not run on core %d. Choose one of its own, or widen its cpuset.", place.CPU.Value)
	}
	start, used := time.Now(), cputime.Thread()
	body()
	return min(1, float64(cputime.Thread()-used)/float64(max(1, time.Since(start)))), nil
}

func (p Placement) cores() []int {
	if p.CPU.Set {
		return []int{p.CPU.Value}
	}
	if p.Node == AnyNode {
		return nil
	}
	list, _ := os.ReadFile("/sys/devices/system/node/node" + strconv.Itoa(p.Node) + "/cpulist")
	var cores []int
	for part := range strings.SplitSeq(strings.TrimSpace(string(list)), ",") {
		var first, last int
		if n, _ := fmt.Sscanf(part, "%d-%d", &first, &last); n > 0 {
			for cpu := first; cpu <= max(first, last); cpu++ {
				cores = append(cores, cpu)
			}
		}
	}
	return cores
}
