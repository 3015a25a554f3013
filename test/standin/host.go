package standin

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// Host is a machine on the fabric. Any number of processes may run on it at once.
type Host struct {
	fabric *Fabric
	name   string
	index  int
	shared *sharedHost

	// Guarded by fabric.mu.
	adapters []*Adapter
	ports    int
	libHNS   bool
	libCUDA  bool
	// oldLibrary is the folder of one without the newer symbols, or empty.
	oldLibrary string
}

// Adapter is a device in a host.
type Adapter struct {
	host   *Host
	index  int // on the fabric
	device Device
	shared *sharedDevice
	links  []*Link
}

// AddHost adds a host with the given devices, which may be none.
func (f *Fabric) AddHost(name string, devices ...Device) *Host {
	h := f.newHost(name)
	for _, device := range devices {
		h.AddDevice(device)
	}
	return h
}

func (f *Fabric) newHost(name string) *Host {
	f.mu.Lock()
	defer f.mu.Unlock()
	require(f.hosts < maxHosts, "more than %d hosts", maxHosts)
	h := &Host{fabric: f, name: name, index: f.hosts, shared: &f.shared.host[f.hosts]}
	f.hosts++
	for i, call := range calls {
		copy(h.shared.calls[i].name[:], call)
	}
	must(os.MkdirAll(filepath.Join(h.Sysfs(), "class", "infiniband"), 0o755))
	must(os.MkdirAll(filepath.Join(h.Sysfs(), "class", "infiniband_verbs"), 0o755))
	must(os.WriteFile(h.logPath(), nil, 0o644))
	return h
}

// Name is the name that the host was added under.
func (h *Host) Name() string { return h.name }

func (h *Host) dir() string { return filepath.Join(h.fabric.dir, "host"+strconv.Itoa(h.index+1)) }

func (h *Host) logPath() string { return filepath.Join(h.dir(), "records.jsonl") }

// Sysfs is the folder that stands for the host's /sys.
func (h *Host) Sysfs() string { return filepath.Join(h.dir(), "sys") }

// SetLibHNS says whether processes get libhns.so.1 from later calls of Env. By default they do not.
func (h *Host) SetLibHNS(installed bool) {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	h.libHNS = installed
}

// UseOldLibrary gives the processes of later calls of Env a libibverbs as before rdma-core 28:
// it has no relaxed ordering, and leaves a GID's type and interface to sysfs.
func (h *Host) UseOldLibrary() {
	built, err := build(h.fabric.options.Sanitize, oldSymbols)
	must(err)
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	h.oldLibrary = built.dir
}

// Env is what to add to a process's environment so that it runs on this host.
func (h *Host) Env() []string {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	path := cmp.Or(h.oldLibrary, h.fabric.libraries.dir)
	dir := path
	if h.libHNS {
		path += ":" + filepath.Join(dir, "hns")
	}
	if h.libCUDA {
		path += ":" + filepath.Join(dir, "cuda")
	}
	env := append(h.identity(), "LD_LIBRARY_PATH="+path)
	if sanitizer := h.fabric.libraries.sanitizer; sanitizer != "" {
		env = append(env, "LD_PRELOAD="+sanitizer)
	}
	return env
}

// PreloadEnv is Env for a program that also links to real providers, as perftest does.
func (h *Host) PreloadEnv() []string {
	built := h.fabric.libraries
	return append(h.identity(), "LD_PRELOAD="+built.sanitizer+" "+filepath.Join(built.dir, "libibverbs.so.1"))
}

func (h *Host) identity() []string {
	env := []string{
		fmt.Sprintf("STANDIN_FABRIC=/proc/%d/fd/%d", os.Getpid(), h.fabric.file.Fd()),
		"STANDIN_HOST=" + strconv.Itoa(h.index),
		"STANDIN_SYSFS=" + h.Sysfs(),
		"STANDIN_LOG=" + h.logPath(),
	}
	if h.fabric.options.Sanitize {
		env = append(env, "ASAN_OPTIONS=detect_leaks=0") // Live and Unreleased find leaks of verbs objects
	}
	return env
}

// AddDevice plugs in a device, also while processes run.
func (h *Host) AddDevice(d Device) *Adapter {
	f := h.fabric
	f.mu.Lock()
	defer f.mu.Unlock()
	index, place := f.shared.devices.Load(), len(h.adapters)
	d.Name = cmp.Or(d.Name, d.Prefix+strconv.Itoa(place))
	d.PCI = cmp.Or(d.PCI, fmt.Sprintf("0000:%02x:00.0", 0x10+place))
	require(index < maxDevices, "more than %d devices", maxDevices)
	require(len(d.Ports) >= 1 && len(d.Ports) <= maxPorts, "%s: 1 to %d ports are possible", d.Name, maxPorts)
	require(d.MaxWR <= maxWR && d.MaxSGE <= maxSGE && d.MaxReadAtomic <= 255, "%s: MaxWR, MaxSGE or MaxReadAtomic is too large", d.Name)
	require(h.find(d.Name) == nil, "%s already has a device %s", h.name, d.Name)

	a := &Adapter{host: h, index: int(index), device: d, shared: &f.shared.device[index]}
	a.shared.deviceSettings = a.settings(uint64(index))
	firstLID := f.takeLIDs(len(d.Ports))
	for i, port := range d.Ports {
		h.ports++
		link := &Link{adapter: a, number: i + 1, shared: &a.shared.port[i]}
		link.port = link.withDefaults(port, firstLID+uint16(i))
		link.store()
		a.links = append(a.links, link)
	}
	a.writeSysfs()
	a.show(true, func() {
		a.shared.life.Store(1)
		f.shared.devices.Add(1)
	})
	h.adapters = append(h.adapters, a)
	return a
}

func (a *Adapter) settings(index uint64) deviceSettings {
	d := a.device
	s := deviceSettings{
		host: uint32(a.host.index), ports: uint32(len(d.Ports)), iwarp: flag(d.IWARP), vendor: d.VendorID, part: d.PartID,
		maxInline: uint32(d.MaxInline), maxReadAtomic: uint32(d.MaxReadAtomic), maxWR: uint32(d.MaxWR),
		atomics: flag(d.Atomics), bigEndianAtomics: flag(d.BigEndianAtomics), extendedCQ: flag(d.ExtendedCQ),
		udFlowLabels: flag(d.UDFlowLabels), multicast: flag(d.Multicast), hns: flag(d.HNS), congestion: uint32(d.Congestion),
		maxSGE: uint32(cmp.Or(d.MaxSGE, maxSGE)), clampsInline: flag(d.ClampsInline), forgetsErrno: flag(d.ForgetsErrno), signalledOnly: flag(d.SignalledOnly),
		oneUDPPort: flag(d.OneUDPPort), lastByteFirst: flag(d.LastByteFirst), refusesStampedQP: flag(d.RefusesStampedQP),
		ignoresStaticRate: flag(d.IgnoresStaticRate), unlisted: flag(d.NoVerbs || d.NoProvider),
		guid:      0x0200_00ff_fe00_0000 | (index+1)<<8,
		clockMask: cmp.Or(d.ClockMask, 1<<48-1), clockStart: cmp.Or(d.ClockStart, (index+1)*0x1234567890),
	}
	if d.Timestamps {
		s.clockKHz = cmp.Or(d.ClockKHz, 156250)
	}
	for _, qpType := range d.QPTypes {
		s.qpTypes |= 1 << qpType
	}
	require(len(d.Name) < len(s.name) && len(a.sysfs()) < len(s.path), "the path %s is too long", a.sysfs())
	copy(s.name[:], d.Name)
	copy(s.path[:], a.sysfs())
	return s
}

func (h *Host) find(name string) *Adapter {
	if i := slices.IndexFunc(h.adapters, func(a *Adapter) bool { return a.Name() == name }); i >= 0 {
		return h.adapters[i]
	}
	return nil
}

// Device is the host's adapter of that name.
func (h *Host) Device(name string) *Adapter {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	a := h.find(name)
	require(a != nil, "%s has no device %s", h.name, name)
	return a
}

// Devices are the host's adapters in the order added, removed ones included.
func (h *Host) Devices() []*Adapter {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	return slices.Clone(h.adapters)
}

// Port is the first port of the host's first device.
func (h *Host) Port() *Link { return h.Devices()[0].Port(1) }

// Name is the device's name.
func (a *Adapter) Name() string { return a.device.Name }

// Port is the port of that number, from 1.
func (a *Adapter) Port(number int) *Link { return a.links[number-1] }

// Remove unplugs the device. Open contexts get DEVICE_FATAL and their work is flushed. From then on
// their calls fail with EIO, except those that free things. It leaves the device list and sysfs.
func (a *Adapter) Remove() { a.setPresent(false) }

// Restore plugs a removed device back in. Contexts from before stay dead.
func (a *Adapter) Restore() { a.setPresent(true) }

func (a *Adapter) setPresent(present bool) {
	f := a.host.fabric
	f.mu.Lock()
	defer f.mu.Unlock()
	if a.shared.life.Load()&1 == flag(present) {
		return
	}
	a.show(present, func() { a.shared.life.Add(1) })
	f.wake()
}
