package fabric

import (
	"math"
	"net/netip"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Standing is what a port concludes about itself.
type Standing uint8

// The standings.
const (
	Unjudged Standing = iota
	// Sound is a port that passes packets. It may still have a fault of another kind, such as a low rate.
	Sound
	// Losing is a port that finds itself at fault for packets that do not get through.
	Losing
)

// Account is what a port tells its peers about itself, in every ping and reply.
type Account struct {
	Standing Standing
	// Compared says that the port has several peers, so that Loss says something about it and not only about the listener.
	Compared bool
	// TestsFail says that a scheduled test fails with most of its peers.
	TestsFail bool
	// Loss is its loss ratio in the worse direction, in each window, with its worst peers left out.
	Loss [windows]float64
	// Load is the share of its rate that is in use, or 0 where that is not known.
	Load float64
	// RTT is its shortest recent round trip, or 0.
	RTT time.Duration
}

// On the wire an Account is 8 bytes, which are part of the peer protocol. From the lowest:
//
//	0 flags   1 to 3 Loss   4 Load, in hundredths   5 RTT   6 and 7 unused
//
// Loss and RTT are logarithms, with 0 for none. Any 8 bytes read as an Account whose figures are in range.
const (
	flagPresent = 1 << iota
	flagSound
	flagLosing
	flagCompared
	flagTestsFail

	lossSteps = 12 // for each doubling, down from a ratio of 1 at 255
	rttSteps  = 10 // for each doubling, up from leastRTT at 1
	leastRTT  = 100 * time.Nanosecond
)

// Pack returns the Account's wire form, which is never 0.
func (a Account) Pack() uint64 {
	packed := uint64(flagPresent)
	for flag, set := range [...]bool{flagSound: a.Standing == Sound, flagLosing: a.Standing == Losing, flagCompared: a.Compared, flagTestsFail: a.TestsFail} {
		if set {
			packed |= uint64(flag)
		}
	}
	put := func(at int, value float64) {
		packed |= uint64(min(max(math.Round(value), 0), math.MaxUint8)) << (8 * at)
	}
	for w, ratio := range a.Loss {
		if ratio > 0 {
			put(1+w, math.MaxUint8+lossSteps*math.Log2(ratio))
		}
	}
	put(4, 100*a.Load)
	if a.RTT > 0 {
		put(5, 1+rttSteps*math.Log2(float64(max(a.RTT, leastRTT))/float64(leastRTT)))
	}
	return packed
}

// UnpackAccount reads a wire form. ok is false where the peer gave none.
func UnpackAccount(packed uint64) (a Account, ok bool) {
	if packed&flagPresent == 0 {
		return a, false
	}
	switch {
	case packed&flagLosing != 0:
		a.Standing = Losing
	case packed&flagSound != 0:
		a.Standing = Sound
	}
	a.Compared, a.TestsFail = packed&flagCompared != 0, packed&flagTestsFail != 0
	get := func(at int) float64 { return float64(uint8(packed >> (8 * at))) }
	for w := range a.Loss {
		if code := get(1 + w); code > 0 {
			a.Loss[w] = math.Exp2((code - math.MaxUint8) / lossSteps)
		}
	}
	a.Load = min(get(4)/100, 1)
	if code := get(5); code > 0 {
		a.RTT = time.Duration(float64(leastRTT) * math.Exp2((code-1)/rttSteps))
	}
	return a, true
}

// Hearsay is what one peer has told a port of this host since it was last asked for.
type Hearsay struct {
	Port spec.PortID // this host's
	// Blocked is the one piece of news that comes from the port itself: its sends do not complete. Nothing else is then set.
	Blocked bool
	Peer    Endpoint
	// Account is the peer's, packed, or 0.
	Account uint64

	// The rest is set for a peer that pings this port.
	Caller netip.Addr
	// Listed is the name that it has in its own list of peers.
	Listed string
	// Tally is what its pings met, as this port sees it.
	Tally Tally
}

// Gossip is the way in which ports tell each other how they are doing.
type Gossip interface {
	// Tell sets the packed account of each port.
	Tell(accounts map[spec.PortID]uint64)
	// Hearsay returns what peers have told since the last call.
	Hearsay() []Hearsay
}
