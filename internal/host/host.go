// Package host is the one model of this host's RDMA devices and ports. Probes, the limits, the collectors
// and doctor all read it, so that they agree, and so that a device whose firmware hangs is waited for once.
//
// Package sysfs parses the files. This package adds the time limit, the cache, and what each vendor's counters mean.
package host

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/sysfs"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	// DefaultTimeout is how long a read of a device is waited for.
	DefaultTimeout = 3 * time.Second
	// cacheLife is how long a description stands when nothing says that the device has changed.
	cacheLife = 30 * time.Second
)

// Device is an RDMA device with its ports.
type Device struct {
	sysfs.Device
	// Ports is in order of number.
	Ports []sysfs.Port
	// Failed lists the files that could not be read. Their fields are zero.
	Failed sysfs.Failures
}

// Port returns the zero value for a port that the device lacks.
func (d Device) Port(number int) sysfs.Port {
	if i := slices.IndexFunc(d.Ports, func(p sysfs.Port) bool { return p.Number == number }); i >= 0 {
		return d.Ports[i]
	}
	return sysfs.Port{}
}

// Inventory reads the devices. It is safe for concurrent use.
type Inventory struct {
	fs         sysfs.FS
	timeout    time.Duration
	railsKnown chan struct{} // closed by the first SetRails

	mu        sync.Mutex
	running   map[Job]pending
	cache     map[string]description
	changes   int                 // counts calls of Changed
	elsewhere map[string]sysfs.FS // the trees of devices that fs lacks
	rails     map[spec.PortID]string
}

type description struct {
	Device
	read time.Time
}

// New returns the Inventory of the sysfs at root. An empty root is /sys, and a timeout of 0 is [DefaultTimeout].
func New(root string, timeout time.Duration) *Inventory {
	return &Inventory{
		fs: sysfs.New(root), timeout: cmp.Or(max(timeout, 0), DefaultTimeout), railsKnown: make(chan struct{}),
		running: map[Job]pending{}, cache: map[string]description{}, elsewhere: map[string]sysfs.FS{},
	}
}

// FS returns the tree. Read a device's files in it only inside [Start].
func (h *Inventory) FS() sysfs.FS { return h.fs }

// Timeout is how long a read of a device is waited for.
func (h *Inventory) Timeout() time.Duration { return h.timeout }

// Found tells of a device that libibverbs has listed, with its folder class/infiniband/NAME. The library
// has its own setting for where sysfs is, so a device that this tree lacks is read in the library's.
func (h *Inventory) Found(name, dir string) {
	names, _ := h.fs.DeviceNames()
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.elsewhere, name)
	if !slices.Contains(names, name) && dir != "" {
		h.elsewhere[name] = sysfs.New(filepath.Join(dir, "../../.."))
	}
}

func (h *Inventory) treeOf(device string) sysfs.FS {
	h.mu.Lock()
	defer h.mu.Unlock()
	if fs, ok := h.elsewhere[device]; ok {
		return fs
	}
	return h.fs
}

// Changed drops what is cached of a device.
func (h *Inventory) Changed(name string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.cache, name)
	h.changes++
}

// Device describes a device, from the cache where that is fresh. The error is [ErrStuck], or the context's.
func (h *Inventory) Device(ctx context.Context, name string) (Device, error) {
	h.mu.Lock()
	cached, ok := h.cache[name]
	h.mu.Unlock()
	if ok && time.Since(cached.read) < cacheLife {
		return cached.Device, nil
	}
	return once(ctx, h, Job{name, "description"}, func() Device { return h.Describe(name) })
}

// Describe reads a device afresh, and caches it. It has no time limit: call it inside [Start].
func (h *Inventory) Describe(name string) Device {
	h.mu.Lock()
	changes, started := h.changes, time.Now()
	h.mu.Unlock()

	fs := h.treeOf(name)
	var d Device
	d.Device, d.Failed = fs.Device(name)
	for _, number := range d.Device.Ports {
		port, failed := fs.Port(name, number)
		d.Ports, d.Failed = append(d.Ports, port), append(d.Failed, failed...)
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	for other, cached := range h.cache {
		if time.Since(cached.read) >= cacheLife {
			delete(h.cache, other)
		}
	}
	if changes == h.changes { // otherwise it may have been read before the change
		h.cache[name] = description{d, started}
	}
	return d
}

// SetRails gives the rail of each port that probes can use.
func (h *Inventory) SetRails(ports []spec.Port) {
	rails := make(map[spec.PortID]string, len(ports))
	for _, p := range ports {
		rails[p.PortID] = p.Rail
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.rails == nil {
		close(h.railsKnown)
	}
	h.rails = rails
}

// Rail returns a port's rail, or "" for a port that probes cannot use. Just after the start it
// waits a moment for the devices to open, so that the first scrape has the labels of the later ones.
func (h *Inventory) Rail(device string, port int) string {
	const firstLook = 250 * time.Millisecond
	select {
	case <-h.railsKnown:
	case <-time.After(firstLook):
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.rails[spec.PortID{Device: device, Number: port}]
}
