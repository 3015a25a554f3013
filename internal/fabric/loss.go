package fabric

import (
	"math"
	"slices"
	"time"
)

const (
	// busyLoad is the share of its rate from which a port's drops may be a job's congestion.
	busyLoad = 0.2
	// hopeless is the loss ratio that no congestion excuses, and at which no port counts as healthy.
	hopeless = 0.25
	// congestionSum is the most that several peers' bursts of congestion are taken to add up to, by chance, in a port's loss ratio.
	congestionSum = 0.02
	// maxWitnesses bounds one port's. It is the largest fanout, with as many pinging back.
	maxWitnesses = 2048
)

// Conditions is what a port's loss is judged under.
type Conditions struct {
	// Load is the share of the port's rate that was in use in the last few seconds, or 0 where that is not known.
	Load float64
	// Damaged counts the symbols and packets that it has received with an error since the last judgement.
	Damaged float64
	// MaxLoss is the least loss ratio that is a fault, or 0.
	MaxLoss float64
	// Fresh is how long evidence stands.
	Fresh time.Duration
}

// LossJudge decides whether a port is at fault for lost pings, and which of its peers are.
// It pools the port's own pings with those that it answers. The zero value is ready.
type LossJudge struct {
	witnesses []*Witness
	pool      pool
	levels    [windows]level
	// usual is what the peers lose, each way. own is the same for this port, in its worse direction.
	usual, own [windows]float64
	// doubt is added to the port's lost pings in its account, and fades. A port that has seen
	// little yet must not claim to lose nothing.
	doubt   [windows]float64
	damaged [windows]float64
	watch   lossWatch
	shared  *Endpoint // set while the episode may be the only peer's

	judgedAt, freshFrom time.Time
	conditions          Conditions
	// lastingSince and lastingAt bound the time in which a busy port has kept losing more than its busy peers.
	lastingSince, lastingAt time.Time
	congested, doubtful     bool
	answeredAt              time.Time
}

// Witness returns that of a peer's port, and adds it if it is new. It returns nil if there are too many.
func (j *LossJudge) Witness(peer Endpoint) *Witness {
	if i := slices.IndexFunc(j.witnesses, func(w *Witness) bool { return w.Peer == peer }); i >= 0 {
		return j.witnesses[i]
	}
	if len(j.witnesses) == maxWitnesses {
		return nil
	}
	w := &Witness{Peer: peer}
	j.witnesses = append(j.witnesses, w)
	return w
}

// Judge takes in the evidence since the last call. Call it once a second.
func (j *LossJudge) Judge(now time.Time, c Conditions) {
	s := newStep(j.judgedAt, now)
	if j.judgedAt.IsZero() {
		j.forget()
	}
	j.judgedAt, j.freshFrom, j.conditions = now, now.Add(-c.Fresh), c
	j.gather(&s)
	j.measure(&s)

	var tally Tally
	var lost Span
	for _, w := range j.pool {
		if !w.isOutlier() {
			tally.add(&w.fresh)
			if !w.lost.From.IsZero() {
				lost = lost.join(w.lost)
			}
		}
	}
	if all := tally.exchanges(); all.Sent > all.Lost {
		j.answeredAt = now
	}
	j.watch.feed(&tally, lost, &s, c.Load >= busyLoad, &j.usual)
	j.judgePort(now)
	for _, w := range j.witnesses {
		j.judgePeer(w, &s)
		w.fresh, w.freshOwn, w.lost = Tally{}, Tally{}, Span{}
	}
}

func (j *LossJudge) isFresh(t time.Time) bool { return t.After(j.freshFrom) }

// gather brings the witnesses up to date, and chooses the pool.
func (j *LossJudge) gather(s *step) {
	j.pool = j.pool[:0]
	expired := false
	for _, w := range j.witnesses {
		w.refresh(s, j.freshFrom)
		if w.counted && w.standing != Losing {
			j.pool = append(j.pool, w)
		}
		expired = expired || !w.counted
	}
	if expired {
		j.witnesses = slices.DeleteFunc(j.witnesses, func(w *Witness) bool {
			return !w.counted && min(s.now.Sub(w.countedAt), s.now.Sub(w.heardAt), s.now.Sub(w.corruptAt)) > corruptionCounts
		})
	}
}

// measure works out this port's levels, and its peers'.
func (j *LossJudge) measure(s *step) {
	for win := range windows {
		j.doubt[win] *= s.fade[win]
		j.damaged[win] = j.damaged[win]*s.fade[win] + j.conditions.Damaged
		j.own[win] = 0
		j.levels[win].trim(j.pool, win)
		for _, c := range j.levels[win].counts {
			if c.Sent >= 1 {
				j.own[win] = max(j.own[win], min((c.Lost+j.doubt[win])/c.Sent, 1))
			}
		}
	}
	// In a silence, the news of those who ping this port is a second older than its own, and would make it look sound.
	if j.allSilent(s.now) {
		j.own = [windows]float64{1, 1, 1}
	}
	var accounts [windows]peersLoss
	for _, w := range j.pool {
		if w.compares() {
			for win := range windows {
				if !w.outlier[win] {
					accounts[win].add(w.account.Loss[win])
				}
			}
		}
	}
	for win := range windows {
		j.usual[win] = max(accounts[win].ratio(), leastLoss[win])
	}
}

// allSilent reports whether the port pings some peers, and its latest pings to each were all lost.
func (j *LossJudge) allSilent(now time.Time) (silent bool) {
	for _, w := range j.pool {
		if !w.pinged {
			continue
		}
		if w.silence.From.IsZero() || now.Sub(w.silenceSeen.To) > accountDelay {
			return false
		}
		silent = true
	}
	return silent
}

// peersLoss returns what those peers of the pool lose that belong to a group.
func (j *LossJudge) peersLoss(win window, belongs func(*Witness) bool) (accounts peersLoss) {
	for _, w := range j.pool {
		if w.compares() && !w.outlier[win] && belongs(w) {
			accounts.add(w.account.Loss[win])
		}
	}
	return accounts
}

// forget drops all loss so far, once it has been explained.
func (j *LossJudge) forget() {
	for _, w := range j.witnesses {
		w.forget()
	}
	j.watch, j.shared, j.lastingSince = lossWatch{}, nil, time.Time{}
	j.own, j.damaged = [windows]float64{}, [windows]float64{}
	for win := range j.doubt {
		j.doubt[win] = 2
	}
}

func (j *LossJudge) judgePort(now time.Time) {
	j.congested, j.doubtful = false, j.own[fast] >= hopeless
	blackout := j.blackout(now)
	if j.watch.episode == nil {
		if win, found := j.findFault(now, blackout); found {
			j.watch.begin(win, j.usual[win], now)
			j.shared = j.onlyPeer()
		}
	}
	e := j.watch.episode
	if e == nil {
		return
	}
	if j.shared != nil {
		// More witnesses, or the peer's own word, may by now have told the two ends apart.
		if len(j.pool) != 1 || j.pool[0].Peer != *j.shared {
			j.watch.episode, j.shared = nil, nil
			return
		}
		if j.errorsRose(e.window, j.levels[e.window].counts[inward].Lost) {
			j.shared = nil
		}
	}
	flowsFail := 0
	pinged := j.pinged()
	for _, w := range pinged {
		if w.flowsFail {
			flowsFail++
		}
	}
	e.classify(blackout, 2*flowsFail > len(pinged))
	// With no evidence left, the verdict expires.
	if e.over(now) || len(j.pool) == 0 {
		j.forget()
	}
}

// pinged returns the peers of the pool that this port pings itself.
func (j *LossJudge) pinged() pool {
	return slices.DeleteFunc(slices.Clone(j.pool), func(w *Witness) bool { return !w.pinged })
}

func (j *LossJudge) onlyPeer() *Endpoint {
	if len(j.pool) > 1 {
		return nil
	}
	return new(j.pool[0].Peer)
}

// blackout returns the time in which none of this port's own pings got through to any peer.
func (j *LossJudge) blackout(now time.Time) Span {
	var from, to []time.Duration
	for _, w := range j.pool {
		if !w.pinged {
			continue
		}
		if !w.silent(now) {
			return Span{}
		}
		from, to = append(from, w.silence.From.Sub(now)), append(to, w.silence.To.Sub(now))
	}
	if from == nil {
		return Span{}
	}
	return Span{now.Add(median(from)), now.Add(median(to))}
}

// findFault returns the fastest window in which the port is at fault.
func (j *LossJudge) findFault(now time.Time, blackout Span) (window, bool) {
	if !blackout.From.IsZero() {
		const betterOff = 0.25
		peers, rack := j.peersLoss(fast, isPinged), j.peersLoss(fast, inRack)
		if peers.ratio() < betterOff && rack.ratio() < betterOff {
			return fast, true
		}
	}
	j.followBusyLoss(now)
	for win := range windows {
		for d := range ways {
			if !j.standsOut(win, d, 0) {
				continue
			}
			c, underLoad := j.levels[win].counts[d], j.watch.underLoad(win)
			if j.standsOut(win, d, underLoad) || j.errorsRose(win, c.Lost) || j.watch.beyondCongestion(win, c) || j.lostForLongWhileBusy(now) {
				return win, true
			}
			j.congested = j.congested || win != slow
		}
	}
	// Where all busy ports drop alike, none stands out.
	const noticeable = 5 // lost pings
	w := &j.watch.windows[medium]
	j.congested = j.congested || (w.underLoad >= noticeable && j.own[medium] >= 4*leastLoss[medium])
	return 0, false
}

func inRack(w *Witness) bool     { return w.Scope == InRack }
func idleInRack(w *Witness) bool { return inRack(w) && (!w.heard || w.account.Load < busyLoad) }
func isPinged(w *Witness) bool   { return w.pinged }

// standsOut reports whether the port loses clearly more than its peers do, with most of them.
// A share of its loss may be excused.
func (j *LossJudge) standsOut(win window, d way, excused float64) bool {
	l, usual := &j.levels[win], j.usual[win]
	if c := l.counts[d]; c.Lost <= leastExcess*usual*c.Sent || c.Ratio() < j.conditions.MaxLoss {
		return false
	}
	if len(j.pool) == 1 {
		usual = max(usual, 2*assumedLoss) // one path's loss is not averaged with any other's
	}
	growth := j.watch.growth(win)
	if math.IsInf(growth, 0) {
		return false
	}
	// of adds up a group of the kept peers, and what they would lose at a ratio.
	of := func(counts func(*Witness) Count, ratio float64) (sum Count, expected float64) {
		for _, w := range l.kept {
			c := counts(w)
			sum, expected = sum.plus(c), expected+c.Sent*ratio*growth
			if w.undirected {
				expected += c.Sent * ratio * growth
			}
		}
		return sum, expected
	}
	all, expected := of(func(w *Witness) Count { return w.all[win][d] }, usual)
	if !j.watch.lastingExcess(win, all, j.levels[max(win-1, fast)].counts[d], expected, excused) || !l.spread(win, d) {
		return false
	}

	const enough = 2 // a surprise
	agrees := func(c Count, expected, least float64) bool { return surprise(c.Lost, margin[win]*expected) >= least }
	// A port that is fine within its rack sits behind a bad uplink.
	if slices.ContainsFunc(j.pool, inRack) {
		witnesses, least := inRack, float64(enough)
		// The light loss of an idle port's packets may be that of busy peers, which drop under their own load.
		// Idle peers are then the better witnesses. Without one, it takes more.
		if d == outward && j.conditions.Load < busyLoad && all.Ratio() < congestionSum {
			if slices.ContainsFunc(l.kept, idleInRack) {
				witnesses = idleInRack
			} else {
				least = convincing
			}
		}
		accounts := j.peersLoss(win, inRack)
		rack, expected := of(func(w *Witness) Count {
			if !witnesses(w) {
				return Count{}
			}
			return w.all[win][d]
		}, max(accounts.ratio(), leastLoss[win]))
		if rack.Sent > 0 && !agrees(rack, expected, least) {
			return false
		}
	}
	// What others say is never enough: the port's own pings must show it too.
	accounts := j.peersLoss(win, isPinged)
	own, expected := of(func(w *Witness) Count { return w.own[win][d] }, max(accounts.ratio(), leastLoss[win]))
	j.doubtful = j.doubtful || !slices.ContainsFunc(j.pool, isPinged)
	return agrees(own, expected, enough)
}

// Finding returns the port's fault, if it has one.
func (j *LossJudge) Finding() (Finding, bool) {
	if j.watch.episode == nil {
		return Finding{}, false
	}
	f := j.watch.episode.finding()
	f.SharedWith = j.shared
	return f, true
}

// Account returns what the port tells its peers of its loss and load.
func (j *LossJudge) Account() Account {
	a := Account{Compared: len(j.pool) > 1, Loss: j.own, Load: j.conditions.Load}
	switch {
	case j.watch.episode != nil && j.shared == nil:
		a.Standing = Losing
	case j.watch.episode == nil && !j.doubtful && j.isFresh(j.answeredAt):
		a.Standing = Sound
	}
	return a
}
