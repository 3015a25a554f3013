package pings

import "math/bits"

// paths follows each flow's last five small pings, to find those that fail while others pass.
type paths struct {
	flows []flow
	// lostRun counts the small pings lost in a row, over all flows.
	lostRun int
}

type flow struct {
	lost  uint8 // a bit for each ping, the latest lowest
	known int
}

const remembered = 5

func (p *paths) add(index int, lost bool) {
	for index >= len(p.flows) {
		p.flows = append(p.flows, flow{})
	}
	if !lost {
		p.lostRun = 0
	} else if p.lostRun++; p.outage() {
		return // it says nothing about this flow
	}
	f := &p.flows[index]
	f.lost, f.known = f.lost<<1&(1<<remembered-1), min(f.known+1, remembered)
	if lost {
		f.lost |= 1
	}
}

// outage reports whether every flow has just lost a ping.
func (p *paths) outage() bool { return p.lostRun >= len(p.flows) }

// failing asks for four of five, or all of the first three: random loss of 5% then marks
// about one flow in 30,000.
func (p *paths) failing() int {
	n := 0
	for _, f := range p.flows {
		lost := bits.OnesCount8(f.lost)
		if !p.outage() && (lost >= remembered-1 || (lost == 3 && f.known == 3)) {
			n++
		}
	}
	return n
}
