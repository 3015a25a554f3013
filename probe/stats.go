package probe

import (
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Stats is an Agent's own state, and what it has done since it started.
type Stats struct {
	// Sessions, Pollers and Memory are in use now.
	Sessions, Pollers int
	Memory            spec.Size
	// Overdue counts workers that are past their deadline, in a call into a driver that has not returned.
	Overdue int
	Paused  bool
	// Budget is the time left for heavy tests on each port that has been used. An interface has port number 0.
	Budget map[spec.PortID]time.Duration

	// Initiated and Answered count sessions.
	Initiated, Answered uint64
	// Refused counts the calls that were turned away.
	Refused map[spec.Reason]uint64
	// TrafficBytes is the payload that this host has made cross the fabric.
	TrafficBytes  uint64
	PingsAnswered uint64
	// Stalls counts the times that the process did not run while it had probes or pings to serve.
	Stalls     uint64
	PortEvents map[spec.PortID]PortEvents
	// UnknownLoad counts the scheduled heavy tests for which limits.max_port_load could not be checked.
	UnknownLoad map[spec.PortID]uint64
}

// PortEvents counts a port's events, which tell of a flap however short it was.
type PortEvents struct {
	Down, Up uint64
	// Readdressed counts changes of the LID, the GID table and the partition table.
	Readdressed uint64
}

// Stats touches no device and sends nothing.
func (a *Agent) Stats() Stats {
	usage := a.env.Limiter.Usage()
	stats := Stats{
		Sessions: usage.Sessions, Pollers: usage.Pollers, Memory: usage.Memory, Overdue: int(a.env.Overdue.Load()),
		Paused: a.env.Limiter.Paused(), Budget: a.env.Limiter.Budgets(),
		Initiated: a.env.Initiated.Load(), Answered: a.env.Answered.Load(), Refused: a.routes.Refused(),
		TrafficBytes: a.env.Traffic.Load(), PingsAnswered: a.pingsAnswered.Load(), Stalls: uint64(a.env.Stalls.Count()),
		PortEvents: map[spec.PortID]PortEvents{}, UnknownLoad: a.env.UnknownLoad(),
	}
	for id, events := range a.devices.Events() {
		stats.PortEvents[id] = PortEvents(events)
	}
	return stats
}
