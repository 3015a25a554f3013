package udping

import (
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/pings"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// totals is what a pinger has settled on one line. It tells the responder, whose port can then be judged
// by the pings that it answers too. The counts wrap, and only their rise matters, so a lost one costs nothing.
type totals struct {
	Small     uint16 `json:"small"`
	SmallLost uint16 `json:"small_lost"`
	Full      uint16 `json:"mtu"`
	FullLost  uint16 `json:"mtu_lost"`
	LostOut   uint16 `json:"lost_out"`
	LostBack  uint16 `json:"lost_back"`
}

// fields is in the order of the wire.
func (t *totals) fields() [6]*uint16 {
	return [6]*uint16{&t.Small, &t.SmallLost, &t.Full, &t.FullLost, &t.LostOut, &t.LostBack}
}

func (t *totals) add(p pings.Ping) {
	sent, lost := &t.Small, &t.SmallLost
	if p.Full {
		sent, lost = &t.Full, &t.FullLost
	}
	*sent++
	if p.Fate != pings.Lost {
		return
	}
	*lost++
	switch p.Leg {
	case pings.OutLeg:
		t.LostOut++
	case pings.BackLeg:
		t.LostBack++
	}
}

// claims checks what a pinger says against what the responder has seen for itself.
type claims struct {
	taken, latest totals
	// unclaimed counts the pings that have arrived, and that the pinger has not yet accounted for.
	unclaimed uint64
}

// hear ignores totals that a later one has overtaken.
func (c *claims) hear(t totals) {
	if int16(t.Small+t.Full-c.latest.Small-c.latest.Full) >= 0 {
		c.latest = t
	}
}

// take returns the rise since the last call, as the responder's port sees it. It drops a rise that cannot be true.
func (c *claims) take() fabric.Tally {
	was, is := c.taken, c.latest
	c.taken = is
	small := spec.Loss{Sent: uint64(is.Small - was.Small), Lost: uint64(is.SmallLost - was.SmallLost)}
	full := spec.Loss{Sent: uint64(is.Full - was.Full), Lost: uint64(is.FullLost - was.FullLost)}
	out, back := uint64(is.LostOut-was.LostOut), uint64(is.LostBack-was.LostBack)
	sent, lost := small.Sent+full.Sent, small.Lost+full.Lost
	// A ping that was answered, or whose reply was lost, must have arrived.
	arrived := sent - lost + back
	if small.Lost > small.Sent || full.Lost > full.Sent || out+back > lost || lost > 2*maxPending || arrived > c.unclaimed {
		return fabric.Tally{}
	}
	c.unclaimed = min(c.unclaimed-arrived, 2*maxPending)
	return fabric.ProberTally(small, full, out, back, true).Reverse()
}
