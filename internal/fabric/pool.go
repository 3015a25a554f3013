package fabric

const (
	// assumedLoss is what a path is taken to lose, each way, where no peer says.
	assumedLoss = 0.0005
	// A peer is an outlier when it loses outlierFactor times as much as the better ones, and outlierSlack pings more.
	outlierFactor = 3
	outlierSlack  = 4
)

// pool is the witnesses that a port's own loss is judged by: those with fresh evidence that do not blame themselves.
type pool []*Witness

// level is a port's loss in one window, each way, with its worst peers left out.
//
// Trouble with a few peers is theirs, or the path's, or a lie. So outliers go, and the worst peer
// always does. Every port trims alike, which makes its level comparable with its peers' accounts.
type level struct {
	counts [ways]Count
	kept   pool
}

// trim works the level out, and marks the outliers.
func (l *level) trim(from pool, win window) {
	kept, worst, most := l.kept[:0], 0, 0.0
	for _, w := range from {
		c := w.exchanges[win]
		if c.Sent < 1 {
			continue
		}
		w.ratio = c.Lost / c.Sent
		if len(kept) > 0 && w.ratio > kept[worst].ratio {
			worst = len(kept)
		}
		kept, most = append(kept, w), max(most, c.Lost)
	}
	switch last := len(kept) - 1; {
	case last < 1:
	case most <= outlierSlack: // the usual case, which needs no sorting
		kept[worst] = kept[last]
		kept = kept[:last]
	default:
		kept = kept[:min(last, markOutliers(kept, win))]
	}
	l.kept, l.counts = kept, [ways]Count{}
	for _, w := range kept {
		l.counts = [ways]Count{l.counts[inward].plus(w.all[win][inward]), l.counts[outward].plus(w.all[win][outward])}
	}
}

// markOutliers sorts peers from best to worst, and returns how many are no outliers. The best third
// never are, so that a few peers who claim to lose nothing cannot hide a fault.
func markOutliers(peers pool, win window) int {
	for i, w := range peers { // an insertion sort, which is the fastest for so few
		for ; i > 0 && peers[i-1].ratio > w.ratio; i-- {
			peers[i] = peers[i-1]
		}
		peers[i] = w
	}
	var better Count
	for i, w := range peers {
		c := w.exchanges[win]
		if 3*i >= len(peers) && c.Lost > outlierFactor*better.Ratio()*c.Sent+outlierSlack {
			for _, outlier := range peers[i:] {
				outlier.outlier[win] = true
			}
			return i
		}
		better = better.plus(c)
	}
	return len(peers)
}

// spread reports whether the loss is shared by the kept peers, as a fault of this port's own would be.
// Just after 5% loss begins, about a third of them have still lost nothing.
func (l *level) spread(win window, d way) bool {
	const (
		someLoss = 0.3 // one lost ping, a little faded
		share    = 0.4
	)
	losing := 0
	for _, w := range l.kept {
		if w.all[win][d].Lost >= someLoss {
			losing++
		}
	}
	return losing >= min(len(l.kept), 3) && float64(losing) >= share*float64(len(l.kept))
}

// peersLoss is what some peers say that they lose: the mean of their accounts. The lowest counts as the
// second lowest, so that no one peer can make this port look bad. Of four or more, the highest is clipped too.
type peersLoss struct {
	n               int
	sum             float64
	lowest, highest [2]float64
}

func (p *peersLoss) add(ratio float64) {
	switch {
	case p.n == 0 || ratio < p.lowest[0]:
		p.lowest = [2]float64{ratio, p.lowest[0]}
	case p.n == 1 || ratio < p.lowest[1]:
		p.lowest[1] = ratio
	}
	switch {
	case ratio > p.highest[0]:
		p.highest = [2]float64{ratio, p.highest[0]}
	case ratio > p.highest[1]:
		p.highest[1] = ratio
	}
	p.n, p.sum = p.n+1, p.sum+ratio
}

func (p *peersLoss) ratio() float64 {
	if p.n < 2 {
		return max(p.sum, assumedLoss)
	}
	sum := p.sum - p.lowest[0] + p.lowest[1]
	if p.n >= 4 {
		sum += p.highest[1] - p.highest[0]
	}
	return sum / float64(p.n)
}
