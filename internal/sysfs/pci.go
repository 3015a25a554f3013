package sysfs

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// bridges returns the folders of the PCI bridges above a device, the nearest first.
func (f FS) bridges(device string) []string { return bridgesAbove(f.devicePath(device, "device")) }

func bridgesAbove(link string) (dirs []string) {
	dir, err := filepath.EvalSymlinks(link)
	if err != nil || !pciAddress.MatchString(filepath.Base(dir)) {
		return nil
	}
	for dir = filepath.Dir(dir); pciAddress.MatchString(filepath.Base(dir)); dir = filepath.Dir(dir) {
		dirs = append(dirs, dir)
	}
	return dirs
}

// SlotSpeed returns the most transfers per second on each lane that the device's slot can do, or 0.
func (f FS) SlotSpeed(device string) float64 {
	if above := f.bridges(device); len(above) > 0 {
		return linkSpeed(above[0] + "/max_link_speed")
	}
	return 0
}

// PCIeErrors is what Advanced Error Reporting has counted. A count is nil where the kernel does not keep it.
type PCIeErrors struct{ Correctable, NonFatal, Fatal *float64 }

// PCIeErrors reads those of a device.
func (f FS) PCIeErrors(device string) PCIeErrors {
	total := func(file string) *float64 {
		text, _ := os.ReadFile(f.devicePath(device, "device", file)) // most virtual machines have none
		for line := range strings.Lines(string(text)) {
			name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
			if n, err := strconv.ParseUint(value, 10, 64); err == nil && strings.HasPrefix(name, "TOTAL_ERR_") {
				return new(float64(n))
			}
		}
		return nil
	}
	return PCIeErrors{total("aer_dev_correctable"), total("aer_dev_nonfatal"), total("aer_dev_fatal")}
}

// ModuleTemperature returns the degrees Celsius of the module in an adapter, and the limit that the adapter gives for it.
// It is nil unless the adapter has exactly one such sensor, since nothing says which port another would belong to.
func (f FS) ModuleTemperature(device string) (celsius *float64, limit float64) {
	dir := f.devicePath(device, "device/hwmon")
	labels, _ := fs.Glob(os.DirFS(dir), "hwmon*/temp*_label") // the pattern is well-formed
	var sensors []string
	for _, label := range labels {
		if path := filepath.Join(dir, label); strings.HasPrefix(strings.ToLower(hint(path)), "module") {
			sensors = append(sensors, strings.TrimSuffix(path, "label"))
		}
	}
	if len(sensors) != 1 {
		return nil, 0
	}
	// A copper cable, or an empty cage, reads 0.
	if millidegrees := positive(hint(sensors[0] + "input")); millidegrees > 0 {
		return new(float64(millidegrees) / 1e3), float64(positive(hint(sensors[0]+"crit"))) / 1e3
	}
	return nil, 0
}

// RedirectingBridges returns the bridges above a device whose ACS sends traffic between devices up to the processor.
// known is false where no bridge is visible. The error is [fs.ErrPermission] without CAP_SYS_ADMIN.
func (f FS) RedirectingBridges(device string) (addresses []string, known bool, err error) {
	return redirecting(f.bridges(device))
}

// RedirectingBridgesOfGPU is [FS.RedirectingBridges] for the GPU at a PCI address.
func (f FS) RedirectingBridgesOfGPU(address string) (addresses []string, known bool, err error) {
	return redirecting(bridgesAbove(filepath.Join(f.root, pciDevices, address)))
}

func redirecting(above []string) (addresses []string, known bool, err error) {
	for _, dir := range above {
		redirects, err := redirects(dir + "/config")
		if err != nil {
			return nil, false, fmt.Errorf("read the PCI configuration of %s: %w", filepath.Base(dir), err)
		}
		if redirects {
			addresses = append(addresses, filepath.Base(dir))
		}
	}
	return addresses, len(above) > 0, nil
}

// redirects follows the list of extended capabilities. It reads nothing else, since some devices mind a read of their other registers.
func redirects(config string) (bool, error) {
	const (
		extendedStart, mostCapabilities = 0x100, 480
		acs, controlAt                  = 0x000d, 6
		redirectRequests, completions   = 1 << 2, 1 << 3
	)
	file, err := os.Open(config)
	if err != nil {
		return false, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || info.Size() <= extendedStart {
		return false, err
	}
	var word [4]byte
	for at, n := int64(extendedStart), 0; at >= extendedStart && n < mostCapabilities; n++ {
		if _, err := file.ReadAt(word[:], at); errors.Is(err, io.EOF) {
			return false, fs.ErrPermission // the kernel ends the file early for those without the right
		} else if err != nil {
			return false, err
		}
		header := binary.LittleEndian.Uint32(word[:])
		if header&0xffff == acs {
			_, err := file.ReadAt(word[:2], at+controlAt)
			return word[0]&(redirectRequests|completions) != 0, err
		}
		at = int64(header >> 20 &^ 3)
	}
	return false, nil
}
