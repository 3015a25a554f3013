// Package subnet is the file that `inventory --subnet` leaves for `fleet`: the switches of InfiniBand subnets,
// with their cables, forwarding tables and error counters.
package subnet

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/atomicfile"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/jsonfile"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	// DefaultFile is where both commands look unless they are told otherwise.
	DefaultFile = "/run/fabric_exporter/subnet.json"

	version = 1
	// largestFile holds the tables of 3,000 switches with every LID in use.
	largestFile = 256 << 20
)

// File has each subnet that one host is on.
type File struct {
	Version int      `json:"version"`
	Subnets []Subnet `json:"subnets"`
}

// New returns a File of this release's version.
func New(subnets []Subnet) File { return File{version, append([]Subnet{}, subnets...)} }

// Subnet is one reading of a subnet.
type Subnet struct {
	// Via is the port through which it was read.
	Via spec.PortID `json:"via"`
	// Time is when the reading began. From Expires on, its tables are no longer believed.
	Time     time.Time `json:"time"`
	Expires  time.Time `json:"expires"`
	Switches []Switch  `json:"switches"`
}

// Stale reports whether its tables no longer hold.
func (s *Subnet) Stale(now time.Time) bool {
	return !now.Before(s.Expires) || s.Time.After(now.Add(time.Minute))
}

// Switch is one switch chip.
type Switch struct {
	GUID string `json:"guid"`
	// Name is empty for a switch that has none of its own.
	Name string `json:"name,omitempty"`
	LID  uint16 `json:"lid"`
	// Table has, for each LID, the port by which packets for it leave.
	Table []byte     `json:"forwarding_table"`
	Links []Link     `json:"links,omitempty"`
	Hosts []HostLink `json:"hosts,omitempty"`
}

// Link is a port that is cabled to another switch.
type Link struct {
	Port     uint8  `json:"port"`
	Peer     string `json:"peer"`
	PeerPort uint8  `json:"peer_port"`
	// Errors has those of the port's counters that are not 0, and is nil if they were not read. Rise is since the reading before.
	Errors fabric.Errors `json:"errors,omitzero"`
	Rise   fabric.Errors `json:"rise,omitempty"`
}

// HostLink is a port that is cabled to a host.
type HostLink struct {
	Port uint8 `json:"port"`
	// GUID and LID are those of the host's port. LID is 0 while the link is down.
	GUID string    `json:"guid"`
	LID  uint16    `json:"lid,omitempty"`
	Seen time.Time `json:"seen"`
}

// Read reads a file.
func Read(path string) (File, error) {
	stored, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer stored.Close()
	return decode(path, stored)
}

var format = jsonfile.Format[File]{Kind: "a subnet file", Largest: largestFile, Version: version, VersionOf: func(f File) int { return f.Version }}

func decode(path string, text io.Reader) (File, error) {
	f, err := format.Decode(path, text)
	switch {
	case err != nil:
		return File{}, err
	case f.Version != version || f.Subnets == nil:
		return File{}, fmt.Errorf(`%s is not a subnet file: write one with "fabric_exporter inventory --subnet"`, path)
	}
	return f, nil
}

// Encode returns the file's text.
func (f File) Encode() ([]byte, error) {
	text, err := json.Marshal(f)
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
