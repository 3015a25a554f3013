// Package bundle describes a host's RDMA devices well enough to replay the host in a test, and without anything that names it.
package bundle

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/fabric-exporter/fabric_exporter/internal/nic"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Version is that of the file's format. A later release reads all earlier ones.
const Version = 1

// maxBytes is far more than a host with a thousand ports takes.
const maxBytes = 32 << 20

// Bundle is one host.
type Bundle struct {
	Version  int    `json:"version"`
	Exporter string `json:"exporter_version"`
	Kernel   string `json:"kernel"`
	// Libraries has the file names of libibverbs and its providers, which end in their versions.
	Libraries []string `json:"libraries,omitempty"`
	Devices   []Device `json:"devices"`
	// Interfaces has those of the ports, and those under them, by name.
	Interfaces map[string]Interface `json:"interfaces,omitempty"`
}

// Device is one of the kernel's RDMA devices.
type Device struct {
	Name       string `json:"name"`
	PCIAddress string `json:"pci_address,omitempty"`
	// Driver and VirtualFunction stand for the links device/driver and device/physfn.
	Driver          string `json:"driver,omitempty"`
	VirtualFunction bool   `json:"virtual_function,omitempty"`
	// Verbs says that it has a verbs file, whose abi_version is ABI.
	Verbs bool   `json:"verbs"`
	ABI   string `json:"abi_version,omitempty"`
	// Stuck says that its files did not all answer in time.
	Stuck bool `json:"stuck,omitempty"`
	// Files has the text of those under class/infiniband/NAME, by path.
	Files map[string]string `json:"files"`
	// Ports is what verbs shows. It is empty for a device that did not open.
	Ports []spec.Port `json:"ports,omitempty"`
}

// Interface is a network interface.
type Interface struct {
	// Files has the text of those under class/net/NAME.
	Files  map[string]string `json:"files"`
	Lower  []string          `json:"lower,omitempty"`
	Driver nic.Driver        `json:"driver,omitzero"`
	// Statistics has the names that ethtool -S prints.
	Statistics []string `json:"ethtool_statistics,omitempty"`
}

// WriteFile writes JSON that a person can read through before sending it.
func (b Bundle) WriteFile(path string) error {
	text, err := json.MarshalIndent(b, "", " ")
	if err == nil {
		err = os.WriteFile(path, append(text, '\n'), 0o644)
	}
	if err != nil {
		return fmt.Errorf("write the bundle: %w", err)
	}
	return nil
}

// Read reads a bundle. No name or path in it leads out of the folder that it is replayed in.
func Read(r io.Reader) (Bundle, error) {
	var b Bundle
	if err := json.NewDecoder(io.LimitReader(r, maxBytes)).Decode(&b); err != nil {
		return Bundle{}, fmt.Errorf("not a bundle of at most %s: %w", spec.Size(maxBytes), err)
	}
	if b.Version != Version {
		return Bundle{}, fmt.Errorf("the bundle's version is %d, and this release reads version %d", b.Version, Version)
	}
	for _, d := range b.Devices {
		if err := checkPaths(d.Files, d.Name, d.PCIAddress, d.Driver); err != nil || d.Name == "" {
			return Bundle{}, fmt.Errorf("the bundle's device %q: %w", d.Name, cmp.Or(err, errors.New("it has no name")))
		}
	}
	for name, i := range b.Interfaces {
		if err := checkPaths(i.Files, append(i.Lower, name)...); err != nil || name == "" {
			return Bundle{}, fmt.Errorf("the bundle's interface %q: %w", name, cmp.Or(err, errors.New("it has no name")))
		}
	}
	return b, nil
}

// checkPaths wants each file's path to stay below its folder, and each name to be empty or one element of a path.
func checkPaths(files map[string]string, names ...string) error {
	for path := range files {
		if !filepath.IsLocal(path) {
			return fmt.Errorf("the path %q leads out of its folder", path)
		}
	}
	for _, name := range names {
		if name != "" && (!filepath.IsLocal(name) || filepath.Base(name) != name || name == ".") {
			return fmt.Errorf("%q is not a file name", name)
		}
	}
	return nil
}
