// Package ports exports the host's RDMA devices and ports to Prometheus: state
// and counters from sysfs, pause frames from ethtool, and resources from netlink.
//
// Each collector's Update sends all that it could read, and returns an error if
// anything failed. It logs a lasting failure once, so its caller need not. A host
// without RDMA gives no series and no error. Update is safe for concurrent use.
package ports

import (
	"regexp"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/host"
	"github.com/fabric-exporter/fabric_exporter/internal/sysfs"
)

// DefaultTimeout is the default of Options.Timeout.
const DefaultTimeout = host.DefaultTimeout

// Options serve all three collectors. The zero value reads everything but virtual functions, from /sys.
type Options struct {
	Sysfs string
	// Timeout is how long a scrape waits for a device.
	Timeout time.Duration
	// Devices selects devices by name. Nothing below one that is left out is opened.
	Devices Filter
	// Counters selects counter files by name. One that is left out is not opened,
	// and a common meaning that needs it is absent.
	Counters Filter
	// VirtualFunctions includes SR-IOV virtual functions. Without it they are
	// read only where Devices selects nothing else.
	VirtualFunctions bool
	// NetdevStats selects ethtool statistics to export raw, beside the pause counters. Nil selects none.
	NetdevStats *regexp.Regexp
	// Rail names a port's rail. It may be nil, and is called from several goroutines at once.
	Rail func(device string, port int) string
	// Inventory is for the daemon, which shares one with its probes. It replaces Sysfs and Timeout.
	Inventory *host.Inventory
}

// Filter accepts the names that match Include and do not match Exclude. Either may be nil.
type Filter struct{ Include, Exclude *regexp.Regexp }

func (f Filter) accepts(name string) bool {
	return (f.Include == nil || f.Include.MatchString(name)) && (f.Exclude == nil || !f.Exclude.MatchString(name))
}

// Selected is for this module's daemon. It lists the devices to read.
func (o Options) Selected() []string {
	names, _ := o.selectDevices(sysfs.New(o.Sysfs)) // the collectors log the failures
	return names
}

// selectDevices lists the devices to read.
func (o Options) selectDevices(fs sysfs.FS) ([]string, sysfs.Failures) {
	names, failed := fs.DeviceNames()
	names = slices.DeleteFunc(names, func(name string) bool { return !o.Devices.accepts(name) })
	if !o.VirtualFunctions {
		if physical := slices.DeleteFunc(slices.Clone(names), fs.VirtualFunction); len(physical) > 0 {
			return physical, failed
		}
	}
	return names, failed
}
