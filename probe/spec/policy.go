package spec

import (
	"cmp"
	"net/netip"
	"time"
)

// Policy is a host's rules for the probes that it runs and answers.
type Policy struct {
	// Allow adds to loopback and the listed peers, for both whom the host probes and whom it answers.
	Allow []netip.Prefix
	// AllowLocalSubnets also allows the subnets of the host's own addresses, except link-local ones.
	AllowLocalSubnets bool
	Rails             []Rail
	// ExcludeDevices are never opened. Each may be a pattern as in [path.Match]. One with a slash, as device/port, hides only that port.
	ExcludeDevices []string
	DataPorts      PortRange
	Limits         Limits
	Paths          Tracing
	// AllowGPU lets tests at this host keep their payload in the memory of its GPUs.
	AllowGPU bool
}

// Tracing says whether a host traces the paths of its pings, and of its replies to its peers' pings.
type Tracing struct {
	Trace bool
	// Interval is the least time between two traces from one port. 0 stands for a second.
	Interval time.Duration
}

// Pace returns the interval in effect. A Linux router answers one host once a second by default.
func (t Tracing) Pace() time.Duration { return cmp.Or(t.Interval, time.Second) }

// Rail names the ports that belong together across hosts: those of the devices, or in the subnets.
type Rail struct {
	Name string
	// Devices holds device names, or device/port.
	Devices []string
	Subnets []netip.Prefix
}

// PortRange is the TCP ports that tcp and ofi may listen on. Its zero value means any free port.
type PortRange struct {
	First, Last uint16
}

// Limits bound what probes take from a host, whoever asks for them.
type Limits struct {
	MaxDuration    time.Duration // of one test
	BandwidthDuty  float64       // share of each port's time for heavy tests
	BandwidthBurst time.Duration // how much of that can be saved up
	MaxPortLoad    float64       // a scheduled heavy test gives way to others who use more of the port
	MaxSessions    int
	MaxPollers     int    // threads that busy-poll at once
	CPUs           []int  // the cores that a peer may ask for
	MaxMemory      Size   // of all sessions together
	PauseFile      string // while it exists no heavy test runs
}

// DefaultPolicy returns the rules of a host with no configuration.
func DefaultPolicy() Policy {
	return Policy{
		AllowLocalSubnets: true,
		Paths:             Tracing{Interval: time.Second},
		Limits: Limits{
			MaxDuration:    30 * time.Second,
			BandwidthDuty:  0.01,
			BandwidthBurst: time.Minute,
			MaxPortLoad:    0.05,
			MaxSessions:    32,
			MaxPollers:     2,
			MaxMemory:      256 * MiB,
			PauseFile:      "/run/fabric_exporter/pause",
		},
	}
}
