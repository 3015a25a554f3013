package sysfs

import (
	"errors"
	"math"
	"os"

	"golang.org/x/sys/unix"
)

// Folder is one of the folders that hold counters.
type Folder string

// The counter folders.
const (
	Standard Folder = "counters"     // the InfiniBand specification's
	Extended Folder = "counters_ext" // their 64-bit forms, on older vendor kernels
	Hardware Folder = "hw_counters"  // the driver's own
)

var folders = []Folder{Standard, Extended, Hardware}

// Counter is one file of a counter folder, with its value as the kernel gives it.
type Counter struct {
	Folder Folder
	Name   string
	Value  uint64
	Valid  bool // false if it was left out, is unsupported or failed
}

// narrowBits holds the widths of the standard counters that are never extended.
var narrowBits = map[string]uint{
	"excessive_buffer_overrun_errors": 4,
	"local_link_integrity_errors":     4,
	"link_downed":                     8,
	"link_error_recovery":             8,
	"port_rcv_constraint_errors":      8,
	"port_xmit_constraint_errors":     8,
	"VL15_dropped":                    16,
	"port_rcv_errors":                 16,
	"port_rcv_remote_physical_errors": 16,
	"port_rcv_switch_relay_errors":    16,
	"port_xmit_discards":              16,
	"symbol_error":                    16,
	"port_xmit_wait":                  32,
}

// Narrow reports whether the counter is known to stop at a maximum that a port can reach.
func (c Counter) Narrow() bool { return c.Folder == Standard && narrowBits[c.Name] != 0 }

// Saturated reports whether the counter has stopped at its maximum, and so counts no more.
func (c Counter) Saturated() bool {
	if !c.Valid || c.Folder != Standard {
		return false
	}
	switch c.Name {
	case "port_rcv_data", "port_xmit_data", "port_rcv_packets", "port_xmit_packets":
		// 32 or 64 bits wide, and sysfs does not say which.
		return c.Value == math.MaxUint32 || c.Value == math.MaxUint64
	}
	return c.Narrow() && c.Value == 1<<narrowBits[c.Name]-1
}

// PortCounters lists a port's counters by folder and name. It opens only the files that want accepts.
func (f FS) PortCounters(device string, port int, want func(name string) bool) ([]Counter, Failures) {
	return readCounters(f.portPath(device, port), want)
}

// DeviceCounters is PortCounters for the counters of the device as a whole.
func (f FS) DeviceCounters(device string, want func(name string) bool) ([]Counter, Failures) {
	return readCounters(f.devicePath(device), want)
}

// PortCounter reads one counter, and reports whether its file exists.
func (f FS) PortCounter(device string, port int, folder Folder, name string) (c Counter, exists bool) {
	value, err := readCounter(unix.AT_FDCWD, f.portPath(device, port, string(folder), name))
	return Counter{folder, name, value, err == nil}, !errors.Is(err, unix.ENOENT)
}

// CounterFolders lists the counter folders that a port has. In a container's
// network namespace the kernel shows the device and none of them.
func (f FS) CounterFolders(device string, port int) []Folder {
	var found []Folder
	for _, folder := range folders {
		if info, err := os.Stat(f.portPath(device, port, string(folder))); err == nil && info.IsDir() {
			found = append(found, folder)
		}
	}
	return found
}

func readCounters(parent string, want func(string) bool) (counters []Counter, failed Failures) {
	for _, folder := range folders {
		path := parent + "/" + string(folder)
		dir, names, err := openDir(path)
		if err != nil {
			failed.add(path, err)
			continue
		}
		for _, name := range names {
			c := Counter{Folder: folder, Name: name}
			if want(name) {
				c.Value, err = readCounter(dir, name)
				if c.Valid = err == nil; !c.Valid {
					failed.add(path+"/"+name, err)
				}
			}
			counters = append(counters, c)
		}
		unix.Close(dir)
	}
	return counters, failed
}

func readCounter(dir int, name string) (uint64, error) {
	text, err := readLine(dir, name)
	if err != nil {
		return 0, err
	}
	return parseCounter(text)
}
