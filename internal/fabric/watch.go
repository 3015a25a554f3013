package fabric

import (
	"math"
	"time"
)

// lossWatch follows the loss of one subject over time: that of a port with all its peers, or with one.
// It knows whether loss lasts, when it began and when it is over. Whether it is a fault is decided elsewhere.
type lossWatch struct {
	// pulse is the pings lost in a second, in the last step.
	pulse   float64
	windows [windows]struct {
		// peaks are the three worst seconds, the worst first.
		peaks [3]float64
		// underLoad is the part of lost that came while a job loaded the port.
		lost, underLoad float64
		onset           onset
	}
	episode *episode
}

// onset finds the start of loss in hindsight. Its score is a CUSUM: it stays above 0 while more is lost than usual.
type onset struct {
	score float64
	seen  Span
	tally Tally
}

// onsetLoss is the least extra loss, of whole exchanges, that each window's onset follows.
var onsetLoss = [windows]float64{0.01, 0.002, 0.0004}

// onsetScore caps the score, so that loss which is long over is not taken for the start of the next.
var onsetScore = [windows]float64{8, 10, 12}

// feed takes one step's pings. usual is the loss ratio, each way, that the subject is compared with.
func (l *lossWatch) feed(t *Tally, lost Span, s *step, loaded bool, usual *[windows]float64) {
	all := t.exchanges()
	pulse := all.Lost / s.seconds
	l.pulse = pulse
	for win := range l.windows {
		w, fade := &l.windows[win], s.fade[win]
		if w.lost == 0 && all.Lost == 0 {
			continue
		}
		next := pulse
		for i, peak := range w.peaks {
			w.peaks[i], next = max(peak*fade, next), min(peak*fade, next)
		}
		w.lost, w.underLoad = w.lost*fade+all.Lost, w.underLoad*fade
		if loaded {
			w.underLoad += all.Lost
		}
		const negligible = 1e-3
		if w.lost < negligible {
			w.lost, w.underLoad, w.peaks = 0, 0, [3]float64{}
		}
		// Loss is measured against at most 10%, or no silence could stand out.
		score := w.onset.score + all.Lost - all.Sent*(onsetLoss[win]+2*min(usual[win], 0.1))
		switch {
		case score > 0:
			w.onset.score, w.onset.seen = min(score, onsetScore[win]), w.onset.seen.join(lost)
			w.onset.tally.add(t)
		case w.onset.score > 0:
			w.onset = onset{}
		}
	}
	if l.episode != nil {
		l.episode.feed(t, lost, s, usual[l.episode.window])
	}
}

// leastLoss is the least that a sound path is taken to lose in each window, however clean the peers are.
var leastLoss = [windows]float64{0.0005, 0.0005, 0.0003}

// convincing is the surprise at which loss is called. It is measured against more than the usual loss, by
// each window's margin, and faded counts vary less than whole ones. So chance reaches it far less often than it says.
const convincing = 7

// leastExcess is the least factor by which a fault loses more than usual.
const leastExcess = 1.7

var margin = [windows]float64{2, 2, 1.15}

// lastingExcess reports whether c is clearly more than expected, without a share that is excused, and
// is more than one bad moment. faster is the same count in the next faster window.
func (l *lossWatch) lastingExcess(win window, c, faster Count, expected, excused float64) bool {
	w := &l.windows[win]
	if w.onset.score == 0 || faster.Ratio() < 0.4*c.Ratio() { // it is over, and only this window remembers it
		return false
	}
	// A moment can fall in two seconds. So the worst two count for no more than twice the third, and for
	// nothing if they dwarf it.
	most := 2 * w.peaks[2]
	if w.peaks[0] > 10*w.peaks[2] {
		most = 0
	}
	moment := max(0, w.peaks[0]-most) + max(0, w.peaks[1]-most)
	lost := c.Lost * (1 - excused - moment/w.lost)
	// Above a loss of 0.1%, ports differ more than chance makes them, so it takes three times as much.
	farMore := lost > leastExcess*expected && lost >= 3*expected-0.001*c.Sent
	return farMore && surprise(lost, margin[win]*expected) >= convincing
}

// growth is the factor by which a window's loss has grown in the last step. The peers' accounts
// are up to a step old, and where all ports begin to lose at once, theirs have grown as much.
func (l *lossWatch) growth(win window) float64 {
	lost := l.windows[win].lost
	if older := lost - l.pulse; older > 0 {
		return lost / older
	}
	return math.Inf(1)
}

// underLoad returns the share of a window's loss that came under a job's load, and may be congestion.
func (l *lossWatch) underLoad(win window) float64 {
	w := &l.windows[win]
	return Count{w.lost, w.underLoad}.Ratio()
}

// beyondCongestion reports whether loss is too heavy for too long to be congestion, or spares all small pings.
func (l *lossWatch) beyondCongestion(win window, c Count) bool {
	return (win == medium && c.Ratio() >= hopeless) || l.windows[win].onset.tally.onlyFullLost()
}

// begin starts an episode, from the onset of the window that has shown it.
func (l *lossWatch) begin(win window, usual float64, now time.Time) {
	o := &l.windows[win].onset
	l.episode = &episode{window: win, usual: usual, seen: o.seen, tally: o.tally, whileLosing: o.tally, recent: o.tally, cause: LightLoss}
	if o.seen.From.IsZero() {
		l.episode.seen = Span{now, now}
	}
}
