package udping

// arrivalsKept is how many of a pinger's latest pings a responder remembers. It covers all that a pinger keeps pending.
const arrivalsKept = 640

// arrivals is which pings have reached a responder. It tells the pinger, which then knows of each
// unanswered ping whether it was lost on the way out or on the way back, and so the same for each flow.
type arrivals struct {
	// Latest is the highest sequence number that has arrived.
	Latest uint64 `json:"latest,string"`
	// Bits has bit n set if ping Latest-n has arrived. It is all 0 before the first.
	Bits [arrivalsKept / 32]uint32 `json:"bits"`
}

func (a *arrivals) empty() bool { return a.Bits[0]&1 == 0 }

func (a *arrivals) bit(n uint64) bool { return n < arrivalsKept && a.Bits[n/32]>>(n%32)&1 != 0 }

func (a *arrivals) add(seq uint64) {
	// Sequence numbers wrap, so the nearer way round decides which is later.
	if ahead := seq - a.Latest; a.empty() || int64(ahead) > 0 {
		a.shift(ahead)
		a.Latest = seq
	}
	if n := a.Latest - seq; n < arrivalsKept {
		a.Bits[n/32] |= 1 << (n % 32)
	}
}

func (a *arrivals) shift(by uint64) {
	words, bits := int(min(by/32, uint64(len(a.Bits)))), by%32
	for i := len(a.Bits) - 1; i >= 0; i-- {
		var wide uint64
		if from := i - words; from >= 0 {
			wide = uint64(a.Bits[from]) << 32
			if from > 0 {
				wide |= uint64(a.Bits[from-1])
			}
		}
		a.Bits[i] = uint32(wide << bits >> 32)
	}
}

// has reports whether a ping has arrived. known is false for one that is too old to tell.
func (a *arrivals) has(seq uint64) (arrived, known bool) {
	n := a.Latest - seq
	if a.empty() || int64(n) < 0 {
		return false, true
	}
	return a.bit(n), n < arrivalsKept
}

// before returns a bit for each of the 64 pings before seq, the latest lowest, as a reply carries them.
func (a *arrivals) before(seq uint64) (bits uint64) {
	if seq == a.Latest {
		return uint64(a.Bits[0])>>1 | uint64(a.Bits[1])<<31 | uint64(a.Bits[2])<<63
	}
	for n := range uint64(64) {
		if arrived, _ := a.has(seq - 1 - n); arrived {
			bits |= 1 << n
		}
	}
	return bits
}
