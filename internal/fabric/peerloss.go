package fabric

import "time"

// judgePeer follows the loss with one peer, where the port does better with its others.
func (j *LossJudge) judgePeer(w *Witness, s *step) {
	if j.watch.episode != nil || !w.pinged {
		w.watch.episode = nil
		return
	}
	var usual [windows]float64
	for win := range usual {
		usual[win] = max(2*j.own[win], 3*assumedLoss) // one path may be longer than the others
	}
	losing := w.standing == Losing
	loaded := !losing && (j.conditions.Load >= busyLoad || (w.heard && w.account.Load >= busyLoad))
	w.watch.feed(&w.fresh, w.lost, s, loaded, &usual)
	if w.watch.episode == nil && (losing || w.isOutlier()) {
		if win, found := j.findPeerFault(w, s.now, &usual); found {
			w.watch.begin(win, usual[win], s.now)
		}
	}
	e := w.watch.episode
	if e == nil {
		return
	}
	var blackout Span
	if w.silent(s.now) {
		blackout = w.silence
	}
	e.classify(blackout, w.flowsFail)
	if e.over(s.now) {
		w.forget()
	}
}

func (j *LossJudge) findPeerFault(w *Witness, now time.Time, usual *[windows]float64) (window, bool) {
	if w.silent(now) {
		return fast, true
	}
	for win := range windows {
		for d := range ways {
			c := w.all[win][d]
			expected := c.Sent * usual[win]
			if w.undirected {
				expected *= 2
			}
			if c.Lost <= leastExcess*expected || c.Ratio() < j.conditions.MaxLoss {
				continue
			}
			excused := w.watch.underLoad(win)
			if w.watch.beyondCongestion(win, c) {
				excused = 0
			}
			if w.watch.lastingExcess(win, c, w.all[max(win-1, fast)][d], expected, excused) {
				return win, true
			}
		}
	}
	return 0, false
}
