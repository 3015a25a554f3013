// Package inventory is `fabric_exporter inventory`, and the file that it leaves for the daemon.
// It collects what only a privileged process may read: each cable's far end, the modules, and ACS. It changes nothing.
package inventory

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/atomicfile"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/jsonfile"
	"github.com/fabric-exporter/fabric_exporter/internal/printable"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	// DefaultFile is where the command and the daemon look unless they are told otherwise.
	DefaultFile = "/run/fabric_exporter/inventory.json"
	// DefaultMaxAge is how long a file holds.
	DefaultMaxAge = 10 * time.Minute

	version     = 1
	largestFile = 1 << 20
	longestName = 128
	// mostCables is well over the members of any bond, and mostLanes what CMIS has in one bank.
	mostCables, mostLanes = 16, 8
)

// File is one inventory of a host.
type File struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	// Expires is when the daemon stops believing it.
	Expires  time.Time `json:"expires"`
	Ports    []Port    `json:"ports"`
	Problems []Problem `json:"problems,omitempty"`
}

// Port is what was found at one RDMA port.
type Port struct {
	spec.PortID
	fabric.Wiring
	// Refusal is set while the InfiniBand neighbour does not answer.
	Refusal *Refusal `json:"refusal,omitempty"`
}

// Detail is one of the things that an inventory collects.
type Detail string

// The details.
const (
	LLDP       Detail = "lldp"
	InfiniBand Detail = "infiniband"
	Modules    Detail = "modules"
	ACS        Detail = "acs"
)

// Problem says why a detail is missing, and how to get it.
type Problem struct {
	Detail Detail `json:"detail"`
	Text   string `json:"text"`
	Fix    string `json:"fix"`
}

// Stale reports whether the file no longer holds. One from the future was written before the clock was set back.
func (f File) Stale(now time.Time) bool {
	return !now.Before(f.Expires) || f.Time.After(now.Add(time.Minute))
}

// Port returns the zero value for a port that the file lacks.
func (f File) Port(id spec.PortID) Port {
	if i := slices.IndexFunc(f.Ports, func(p Port) bool { return p.PortID == id }); i >= 0 {
		return f.Ports[i]
	}
	return Port{}
}

// Read returns the zero File where there is none.
func Read(path string) (File, error) {
	stored, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return File{}, nil
	}
	if err != nil {
		return File{}, err
	}
	defer stored.Close()
	return decode(path, stored)
}

var format = jsonfile.Format[File]{Kind: "an inventory file", Largest: largestFile, Version: version, VersionOf: func(f File) int { return f.Version }}

func decode(path string, text io.Reader) (File, error) {
	f, err := format.Decode(path, text)
	switch {
	case err != nil:
		return File{}, err
	case f.Version != version || f.Time.IsZero() || f.Expires.IsZero():
		return File{}, fmt.Errorf(`%s is not an inventory file: it needs "version", "time" and "expires"`, path)
	}
	for i := range f.Ports {
		f.Ports[i].clean()
	}
	return f, nil
}

// Encode returns the file's text.
func (f File) Encode() ([]byte, error) {
	text, err := json.MarshalIndent(f, "", "  ")
	return append(text, '\n'), err
}

// Write replaces the file in one step.
func (f File) Write(path string) error {
	text, err := f.Encode()
	if err != nil {
		return err
	}
	return atomicfile.Write(path, text)
}

// clean makes what switches and modules have said fit for labels and terminals, and leaves each interface one neighbour and one module.
func (p *Port) clean() {
	p.Declared = nil
	p.Neighbours = distinct(p.Neighbours, mostCables, func(n fabric.Neighbour) string { return name(n.Netdev) })
	for i := range p.Neighbours {
		n := &p.Neighbours[i]
		cleanNames((*string)(&n.Source), &n.Netdev, &n.Switch, &n.SwitchPort, &n.SwitchID, &n.PortID)
		maps.DeleteFunc(n.Errors, func(c fabric.ErrorCounter, _ float64) bool {
			return !c.AtSwitch() || !slices.Contains(fabric.ErrorCounters, c)
		})
	}
	p.Modules = distinct(p.Modules, mostCables, func(m fabric.Module) string { return name(m.Netdev) })
	for i := range p.Modules {
		m := &p.Modules[i]
		cleanNames(&m.Netdev, &m.Vendor, &m.Part, &m.Serial)
		m.Lanes = distinct(m.Lanes, mostLanes, func(l fabric.Lane) int { return l.Number })
	}
}

// distinct keeps the first item with each key, up to a number of them.
func distinct[T any, K comparable](items []T, most int, key func(T) K) []T {
	seen := map[K]bool{}
	items = slices.DeleteFunc(items, func(item T) bool {
		repeated := seen[key(item)]
		seen[key(item)] = true
		return repeated
	})
	return items[:min(len(items), most)]
}

func name(text string) string {
	text = strings.TrimSpace(text)
	return strings.TrimSpace(printable.Text(text[:min(len(text), longestName)]))
}

func cleanNames(texts ...*string) {
	for _, text := range texts {
		*text = name(*text)
	}
}
