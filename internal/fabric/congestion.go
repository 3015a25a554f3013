package fabric

import "time"

// errorsRose reports whether the port's own error counters account for its loss.
func (j *LossJudge) errorsRose(win window, lost float64) bool {
	return lost >= 1 && j.damaged[win] >= lost
}

// busyPeersLoss returns what the peers lose that are about as busy as this port. ok is false if they are too few.
func (j *LossJudge) busyPeersLoss() (ratio float64, ok bool) {
	accounts := j.peersLoss(slow, func(w *Witness) bool { return w.account.Load >= 0.7*j.conditions.Load })
	return max(accounts.ratio(), leastLoss[slow]), accounts.n >= 2
}

// followBusyLoss notes for how long a busy port has kept losing more than equally busy ones. Congestion comes and goes.
func (j *LossJudge) followBusyLoss(now time.Time) {
	const longestGap = 10 * time.Second
	if j.watch.pulse == 0 || j.conditions.Load < busyLoad {
		return
	}
	if peers, ok := j.busyPeersLoss(); !ok || j.own[fast] < 4*peers {
		return
	}
	if j.lastingSince.IsZero() || now.Sub(j.lastingAt) > longestGap {
		j.lastingSince = now
	}
	j.lastingAt = now
}

func (j *LossJudge) lostForLongWhileBusy(now time.Time) bool {
	const long, farMore = 3 * time.Minute, 10
	peers, ok := j.busyPeersLoss()
	return ok && j.lastingAt.Equal(now) && !j.lastingSince.IsZero() && now.Sub(j.lastingSince) >= long && j.own[medium] >= farMore*peers
}
