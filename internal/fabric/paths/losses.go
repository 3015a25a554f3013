package paths

import (
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Loss is remembered for a window of Slices, each of which is Slice long. The first RecentSlices are the recent past.
const (
	Slices       = 30
	RecentSlices = 2
	Slice        = sliceSeconds * time.Second

	sliceSeconds  = 4
	windowSeconds = Slices * sliceSeconds
)

// Loss is what one leg has lost in the window, on the path that it has now.
type Loss struct {
	Pair uint32 `json:"pair"`
	Leg  Leg    `json:"leg"`
	// Slices has bit n set if a packet was lost between n and n+1 slices ago.
	Slices uint32 `json:"slices"`
	Lost   uint16 `json:"lost"`
	// Recent is the part of Lost that fell in the recent past, and Full the part of that which filled an MTU.
	Recent uint16 `json:"recent,omitempty"`
	Full   uint16 `json:"full,omitempty"`
	// Seconds is for how long the leg has been losing.
	Seconds int32 `json:"seconds"`
	// Unconfirmed says that the leg is no evidence about its path: it is yet to be traced again,
	// its path has only just changed, or it carries no replies because no ping arrives.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
}

// lossEvent is what one leg lost in one result.
type lossEvent struct {
	at    second
	count uint16
	leg   uint8
	// full says that the pair lost no small ping in that result.
	full bool
}

// rate measures a pair's pings a second, over the last one or two minutes.
type rate struct {
	older, newer, latest checkpoint
	// pause is the time between the last two results.
	pause second
}

type checkpoint struct {
	at   second
	sent uint64
}

// current reports whether the pair's pings still settle.
func (r *rate) current(now second) bool {
	const slack = 4
	return r.latest.at != 0 && now-r.latest.at <= r.pause+slack
}

func (r *rate) add(sent uint64, now second) {
	resumes := !r.current(now)
	if r.latest.at != 0 {
		r.pause = min(now-r.latest.at, windowSeconds)
	}
	r.latest = checkpoint{now, r.latest.sent + sent}
	switch {
	case resumes: // a time without pings must not lower the rate
		r.older, r.newer = r.latest, r.latest
	case now-r.newer.at >= windowSeconds/2:
		r.older, r.newer = r.newer, r.latest
	}
}

// perSecond is 0 for a pair that has stopped, or has only just begun.
func (r *rate) perSecond(now second) float64 {
	if !r.current(now) || r.latest.at == r.older.at {
		return 0
	}
	return float64(r.latest.sent-r.older.sent) / float64(r.latest.at-r.older.at)
}

func saturate(n uint64) uint16 { return uint16(min(n, 1<<16-1)) }

func (p *Pair) observe(pings *spec.Pings, now second) {
	p.rate.add(pings.Small.Sent+pings.MTU.Sent, now)
	if pings.Small.Lost+pings.MTU.Lost == 0 {
		return
	}
	p.forgetLosses(now)
	note := func(leg Leg, count uint64) {
		if count > 0 {
			p.legs[leg].lose(count, now)
			p.losses = append(p.losses, lossEvent{now, saturate(count), uint8(leg), pings.Small.Lost == 0})
		}
	}
	for flow, c := range pings.Detail.Flows {
		note(Out(flow%p.Flows), c.LostOut)
		note(Back(flow%p.Flows), c.LostBack)
	}
}

func (p *Pair) forgetLosses(now second) {
	expired := 0
	for expired < len(p.losses) && now-p.losses[expired].at >= windowSeconds {
		expired++
	}
	p.losses = slices.Delete(p.losses, 0, expired)
}

// addLosses appends a Loss for each of the pair's legs that has any.
func (p *Pair) addLosses(all []Loss, now second) []Loss {
	p.forgetLosses(now)
	first := len(all)
	of := func(leg Leg) *Loss {
		i := slices.IndexFunc(all[first:], func(l Loss) bool { return l.Leg == leg })
		if i < 0 {
			i, all = len(all)-first, append(all, Loss{Pair: p.id, Leg: leg})
		}
		return &all[first+i]
	}
	for _, e := range p.losses {
		held := &p.legs[e.leg]
		if e.at <= held.heldSince+settling && held.heldSince != 0 {
			continue
		}
		l, slice := of(Leg(e.leg)), (now-e.at)/sliceSeconds
		l.Slices |= 1 << slice
		l.Lost = saturate(uint64(l.Lost) + uint64(e.count))
		if slice < RecentSlices {
			l.Recent = saturate(uint64(l.Recent) + uint64(e.count))
		}
		if slice < RecentSlices && e.full {
			l.Full = saturate(uint64(l.Full) + uint64(e.count))
		}
		l.Seconds, l.Unconfirmed = int32(now-max(held.losingSince, held.heldSince)), held.path() != "" && !p.port.confirms(held)
	}
	// A leg that has only just changed its path has not yet shown whether it loses there.
	for i := range p.legs {
		if since := p.legs[i].heldSince; since != 0 && now-since <= settling+sliceSeconds {
			of(Leg(i)).Unconfirmed = true
		}
	}
	const nearlyAll = 0.75
	recentlySent := p.rate.perSecond(now) / float64(p.Flows) * RecentSlices * sliceSeconds
	for _, l := range all[first:] {
		if !l.Leg.IsBack() && l.Recent > 1 && float64(l.Recent) >= nearlyAll*recentlySent {
			of(Back(l.Leg.Flow())).Unconfirmed = true
		}
	}
	return all
}

// settling is how long after it was sent a lost ping is reported.
const settling second = 2
