package pairing

import (
	"cmp"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	// A guess that was not answered is tried again after retryGuess while its port reaches nobody, and any other after retryOthers.
	retryGuess  = 10 * time.Second
	retryOthers = 10 * time.Minute
)

// Question asks which two ports a probe takes.
type Question struct {
	// Ours is all of this host's ports, in PCI order. From is those that the probe may start from, the best first.
	Ours, From []spec.Port
	// FromNamed says that the probe's options name From, so that a port which is left out is used all the same.
	FromNamed bool
	Peer      spec.Host
	// To is the peer's ports that the options name, or nil for any.
	To []spec.Port
	// Scheduled says that a failure would be alerted on. A one-off probe fails on any guess that is not answered.
	Scheduled bool
	// NoTrials takes a guess as it is.
	NoTrials bool
}

// Pair is a port of this host, and one of the peer's.
type Pair struct{ Own, Other spec.Port }

// Result is how a Question is answered.
type Result int

// The results.
const (
	// NoPartner says that the peer has no port for this one.
	NoPartner Result = iota
	// Unanswered says that the port has reached nobody so far, and that nothing shows whether it should.
	Unanswered
	// LeftOut says that the port is not part of the fabric. Other is its counterpart, if it has one.
	LeftOut
	// Guessed is a pair that has never been answered, and whose silence counts.
	Guessed
	// Paired is a pair that shares a rail or a subnet, or that has been answered.
	Paired
)

// Choice is the answer to a Question.
type Choice struct {
	Pair
	Result Result
	// Trials are to be tried with a few pings each, all at once. Note what came of them, and ask again.
	// Until then the Pair is the guess, if there is one.
	Trials []Pair
	// Passed has the ports of From that came before the chosen one, and reached no port of the peer.
	Passed []spec.PortID
}

// Choose answers a Question, whose From must not be empty.
func (b *Book) Choose(q Question, now time.Time) Choice {
	b.mu.Lock()
	defer b.mu.Unlock()
	m := b.survey(q, now)

	var best Choice
	var passed []spec.PortID
	for i, own := range m.candidates(q) {
		c := m.choose(q, own, now)
		if c.Trials != nil && best.Trials != nil {
			continue
		}
		if c.Result == Paired && c.Own.Active() && c.Other.Active() && best.Trials == nil {
			c.Passed = passed
			return c
		}
		if c.Result == Guessed && c.Trials == nil && own.Active() && c.Other.Active() {
			passed = append(passed, own.PortID)
		}
		if i == 0 || c.Trials != nil || (best.Trials == nil && c.rank() > best.rank()) {
			best = c
		}
	}
	return best
}

// Survey notes what a peer's ports show about this host's.
func (b *Book) Survey(ours []spec.Port, peer spec.Host, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.survey(Question{Ours: ours, Peer: peer}, now)
}

func (b *Book) survey(q Question, now time.Time) *match {
	also := func(p spec.Port, own bool) bool {
		if own {
			return q.FromNamed && has(q.From, p.PortID)
		}
		// A virtual function that was asked for may meet the peer's.
		return has(q.To, p.PortID) || (q.FromNamed && p.LeftOut == spec.VirtualFunction && q.From[0].LeftOut == p.LeftOut)
	}
	// The first look may show that some of this host's ports are private, or wanted.
	ours := slices.Clone(q.Ours)
	b.annotate(ours, now)
	m, before := b.lay(ours, q.Peer, also, now), slices.Clone(ours)
	b.annotate(ours, now)
	if slices.EqualFunc(before, ours, func(a, b spec.Port) bool { return a.LeftOut == b.LeftOut && a.Reach == b.Reach }) {
		return m
	}
	return b.lay(ours, q.Peer, also, now)
}

// candidates returns From as it is now known. Ports that need no trial come first, and those that seem private last.
func (m *match) candidates(q Question) []spec.Port {
	from := slices.Clone(q.From)
	for i := range from {
		if known, found := find(m.ours, from[i].PortID); found {
			from[i] = known
		}
	}
	order := func(p spec.Port) int {
		switch {
		case p.LeftOut != "":
			return 2
		case m.settled(p.PortID):
			return 0
		}
		return 1
	}
	slices.SortStableFunc(from, func(a, b spec.Port) int { return cmp.Compare(order(a), order(b)) })
	return from
}

// rank prefers a pair to none, and among pairs the one whose ports are most likely to work.
func (c Choice) rank() int {
	if c.Result < Guessed {
		return 0
	}
	return 1 + Rank(c.Own) + Rank(c.Other)
}

// Rank is higher for a port that is active than for one that was, and lowest for one that never was.
func Rank(p spec.Port) int {
	switch {
	case p.Active():
		return 2
	case cabled(p):
		return 1
	}
	return 0
}

func (m *match) choose(q Question, own spec.Port, now time.Time) Choice {
	if !has(m.ours, own.PortID) {
		return Choice{Pair: Pair{Own: own}, Result: LeftOut}
	}
	allowed := m.theirs
	if q.To != nil {
		allowed = filter(m.theirs, func(p spec.Port) bool { return has(q.To, p.PortID) })
	}
	if other, found := railPartner(own, m.ours, allowed); found {
		// A peer that probes says by itself when a port that has never been active should be.
		if !cabled(other) && q.Scheduled && m.host.Probes {
			return Choice{Pair: Pair{Own: own}}
		}
		return Choice{Pair: Pair{own, other}, Result: Paired}
	}
	if other, found := find(allowed, m.kept[own.PortID]); found {
		return Choice{Pair: Pair{own, other}, Result: Paired}
	}
	if m.settled(own.PortID) {
		return Choice{Pair: Pair{Own: own}}
	}

	others := m.others(own, allowed)
	guess, guessed := find(allowed, m.guesses[own.PortID].PortID)
	// With one port at each end, a probe that is run once has nothing to learn from a trial.
	onlyOne := guessed && !q.Scheduled && len(filter(m.ours, cabled)) == 1 && len(filter(m.theirs, cabled)) == 1
	if !q.NoTrials && !onlyOne && own.Active() {
		if trials := m.trials(own, others, now); trials != nil {
			return Choice{Pair: Pair{own, guess}, Trials: trials}
		}
	}
	if i := slices.IndexFunc(others, func(p spec.Port) bool { return !m.taken[p.PortID] && m.answered(own, p) }); i >= 0 {
		m.keep(own.PortID, others[i].PortID)
		m.guess()
		return Choice{Pair: Pair{own, others[i]}, Result: Paired}
	}
	if guessed && (q.NoTrials || onlyOne) && m.outcomes[link{own.PortID, guess.PortID}].silentAt.IsZero() {
		return Choice{Pair: Pair{own, guess}, Result: Guessed}
	}
	return m.withoutAnswer(q, own, allowed, others)
}

func (m *match) answered(own, other spec.Port) bool {
	return m.outcomes[link{own.PortID, other.PortID}].answered()
}

// others returns the peer's ports that a trial may try: never one that a rail or subnet has paired, and one that
// is taken only for a port that has no other choice. That does not hold for a port which seems private, or whose partner has vanished.
func (m *match) others(own spec.Port, allowed []spec.Port) []spec.Port {
	_, bereft := m.kept[own.PortID]
	return filter(allowed, func(p spec.Port) bool {
		return p.Active() && !apart(own, p) && !m.onRail[p.PortID] && (!m.taken[p.PortID] || (!bereft && own.LeftOut != spec.Private))
	})
}

// trials returns the next round for a port: its guess, then the guesses of the host's other ports, and then all else.
// The second round comes first so that, where all ports reach all, no port takes the partner of another.
func (m *match) trials(own spec.Port, others []spec.Port, now time.Time) (trials []Pair) {
	due := func(from, to spec.Port, retry time.Duration) bool {
		o := m.outcomes[link{from.PortID, to.PortID}]
		if from.LeftOut == spec.Private && !o.silentAt.IsZero() {
			return false
		}
		return from.Active() && to.Active() && !o.answered() && now.Sub(o.silentAt) > retry
	}
	if guess, guessed := find(others, m.guesses[own.PortID].PortID); guessed {
		retry := retryOthers
		if own.Reach.Hosts == 0 || guess.Reach.Hosts == 0 {
			retry = retryGuess
		}
		if due(own, guess, retry) {
			return []Pair{{own, guess}}
		}
	}
	for _, from := range m.ours {
		if to, guessed := m.guesses[from.PortID]; guessed && has(others, to.PortID) && due(from, to, retryOthers) {
			trials = append(trials, Pair{from, to})
		}
	}
	if trials != nil || slices.ContainsFunc(others, func(p spec.Port) bool { return !m.taken[p.PortID] && m.answered(own, p) }) {
		return trials
	}
	for _, other := range others {
		if due(own, other, retryOthers) {
			trials = append(trials, Pair{own, other})
		}
	}
	return trials
}

// withoutAnswer decides about a port that no free port of the peer has answered.
func (m *match) withoutAnswer(q Question, own spec.Port, allowed, others []spec.Port) Choice {
	shared := slices.IndexFunc(others, func(p spec.Port) bool { return m.answered(own, p) })
	if own.Active() && shared < 0 && !q.NoTrials && q.To == nil {
		m.vain[own.PortID] = true
	}
	_, bereft := m.kept[own.PortID]
	counterpart, hasCounterpart := m.counterpart(own)
	hasCounterpart = hasCounterpart && has(allowed, counterpart.PortID) && !apart(own, counterpart) && counterpart.LeftOut != spec.Private
	guess, guessed := find(allowed, m.guesses[own.PortID].PortID)
	switch {
	case own.LeftOut == spec.Private:
		return Choice{Pair: Pair{own, m.facing[own.PortID]}, Result: LeftOut}
	case bereft:
		return Choice{Pair: Pair{Own: own}}
	case hasCounterpart && m.insists(q, own, counterpart, shared >= 0):
		return Choice{Pair: Pair{own, counterpart}, Result: Guessed}
	case shared >= 0:
		// It is not kept, so the guess is still tried now and then.
		return Choice{Pair: Pair{own, others[shared]}, Result: Paired}
	case guessed && !q.Scheduled && len(m.taken) == 0 && !guess.Reach.Direct:
		return Choice{Pair: Pair{own, guess}, Result: Guessed} // nothing at all joins the two hosts
	}
	if idle := m.idleInPlace(own, allowed); idle != nil && (!q.Scheduled || !m.host.Probes) {
		return Choice{Pair: Pair{own, *idle}, Result: Guessed}
	}
	if own.Reach.Hosts == 0 && len(others) > 0 {
		return Choice{Pair: Pair{Own: own}, Result: Unanswered}
	}
	return Choice{Pair: Pair{Own: own}}
}

// insists reports whether a port should reach its counterpart, so that the silence between them is a fault.
// No trial may excuse a port that is dead, and no guess may accuse one that is on another network.
func (m *match) insists(q Question, own, other spec.Port, reachesAnother bool) bool {
	switch {
	case !cabled(other):
		return !q.Scheduled || !m.host.Probes
	case !own.Active(), !other.Active(), own.Reach.Wanted, other.Reach.Wanted, !m.host.Probes:
		return true
	case own.Reach.Hosts > 1 && other.Reach.Hosts > 1:
		// Both are on switches, in the same slot of hosts that are cabled alike. The break is between those switches.
		for from, to := range m.kept {
			if m.facing[from].PortID != to {
				return false
			}
		}
		return m.facing[own.PortID].PortID == other.PortID && !reachesAnother
	}
	return !q.Scheduled && !other.Reach.Direct && (own.Reach.Hosts == 0 || other.Reach.Hosts == 0)
}

// idleInPlace returns the peer's port at the same place in PCI order, if that has never been active.
func (m *match) idleInPlace(own spec.Port, allowed []spec.Port) *spec.Port {
	for _, p := range allowed {
		if p.Place == own.Place && !cabled(p) && !apart(own, p) && !m.taken[p.PortID] {
			return &p
		}
	}
	return nil
}
