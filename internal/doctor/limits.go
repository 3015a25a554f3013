package doctor

import (
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/internal/sysfs"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// leastMemlock is the kernel's default since Linux 5.16. Before, it was 64 KiB, which one buffer of a bandwidth test fills.
const leastMemlock = 8 * spec.MiB

// pingMemlock is what the pings of one port lock: 1 MiB of buffers at an MTU of 4096, and room for
// the rings of 17 QPs, which an adapter pins and Soft-RoCE does not.
const pingMemlock = 2 * spec.MiB

func (e *exam) checkMemlock() {
	const fix = "`ulimit -l unlimited`, `LimitMEMLOCK=infinity` in a unit, or `--ulimit memlock=-1` for a container."
	bytes, exempt := e.system.memlock()
	limit, most := spec.Size(min(bytes, math.MaxInt64)), e.config.Policy.Limits.MaxMemory
	var pings spec.Size
	for _, port := range e.ports {
		if port.Active() && port.LeftOut == "" {
			pings += pingMemlock
		}
	}
	switch {
	case limit == math.MaxInt64:
		e.add(OK, "memlock", "", "Locked memory is unlimited.")
	case limit >= most:
		e.add(OK, "memlock", "", "The memlock limit of %s covers limits.max_memory.", limit)
	case exempt:
		e.add(Note, "memlock", "", "The memlock limit is %s. This process has CAP_IPC_LOCK and ignores it, but one of another user would not.", limit).Fix = fix
	case limit >= max(leastMemlock, pings):
		e.add(Note, "memlock", "", "The memlock limit of %s is under limits.max_memory (%s), so large tests can fail with the reason resources.", limit, most).
			Fix = fix
	default:
		e.add(fixIf(e.needsVerbs()), "memlock", "", "The memlock limit of %s is too low for the buffers and queues of RDMA probes.", limit).Fix = fix
	}
}

const hostNetwork = "Run in the host's network namespace, with its /sys: `--network host`, `hostNetwork: true`, or no PrivateNetwork in a unit."

func (e *exam) checkNamespace() {
	// A pod that was given some ports still sees its host's others. One that has none of its own is set up wrongly.
	hasOwnPort := slices.ContainsFunc(e.ports, func(p spec.Port) bool { return p.LeftOut == "" })
	var uncounted []string
	for _, d := range e.devices {
		if slices.ContainsFunc(d.Ports, func(p sysfs.Port) bool {
			open, _ := find(e.ports, spec.PortID{Device: d.Name, Number: p.Number})
			return !d.ports[p.Number].counted && (open.LeftOut == "" || open.LeftOut == spec.OtherNamespace && !hasOwnPort)
		}) {
			uncounted = append(uncounted, d.Name)
		}
	}
	const absent = "No counter folder is shown for %s, so its counters are absent from the metrics, and not zero."
	switch names, own := strings.Join(uncounted, ", "), e.system.ownNetwork(); {
	case names != "" && own:
		e.add(Fix, "container", names, absent+" The kernel hides them from a container with a network namespace of its own.", names).Fix = hostNetwork
	case names != "":
		e.add(Note, "container", names, absent+" Its driver has none, or this sysfs belongs to a container's network namespace.", names).Fix = hostNetwork
	case own:
		e.add(Note, "container", "", "This process has a network namespace of its own. It sees only that one's RoCE addresses, and cannot use RDS over RDMA.").Fix = hostNetwork
	}
	e.checkCgroup()
}

// checkCgroup finds limits of the rdma controller, in this process's cgroup and those above it.
func (e *exam) checkCgroup() {
	_, group, ok := strings.Cut("\n"+readText(e.system.proc, "self/cgroup"), "\n0::")
	if group, _, _ = strings.Cut(group, "\n"); !ok {
		return
	}
	for group = filepath.Join("/", group); ; group = filepath.Dir(group) {
		file := filepath.Join(e.system.sys, "fs/cgroup", group, "rdma.max")
		for line := range strings.Lines(readText(file)) {
			name, limits, _ := strings.Cut(strings.TrimSpace(line), " ")
			if strings.Count(limits, "=") != strings.Count(limits, "=max") && slices.ContainsFunc(e.devices, func(d device) bool { return d.Name == name }) {
				e.add(fixIf(strings.Contains(limits, "=0")), "container", name, "A cgroup limits the use of %s to %s.", name, limits).
					Fix = "`echo " + name + " hca_handle=max hca_object=max >" + file + "`"
			}
		}
		if group == "/" {
			return
		}
	}
}
