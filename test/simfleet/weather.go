package simfleet

import (
	"math"
	"math/rand/v2"
	"time"
)

// Jobs is how much of the time jobs run. A job loads its ports to between 50% and 90%, and brings congestion:
//   - Each of its ports drops 0.1% to 5% of its inbound packets for 1 to 10 s, about every 5 minutes.
//   - Each of its racks drops 0.1% to 2% of what leaves it for 1 to 10 s, about every 10 minutes. That also hits idle hosts.
//   - Each of its ports is paused for 0.05 to 0.9 s, about once an hour. The worst is assumed: that it drops all meanwhile.
type Jobs int

// The choices.
const (
	NoJobs Jobs = iota
	// SomeJobs has each half of a rack start and end jobs by itself. Jobs and the gaps between them last about 20 minutes.
	SomeJobs
	// AlwaysBusy has one job on all hosts.
	AlwaysBusy
)

// bursts draws spells of loss, one after another. Times are in seconds.
type bursts struct {
	from, to, loss float64
}

// pattern describes bursts.
type pattern struct {
	every, shortest, longest, least, most float64
}

var (
	incast = pattern{every: 300, shortest: 1, longest: 10, least: 0.001, most: 0.05}
	uplink = pattern{every: 600, shortest: 1, longest: 10, least: 0.001, most: 0.02}
	pauses = pattern{every: 3600, shortest: 0.05, longest: 0.9, least: 1, most: 1}
)

// mean returns the mean loss over a span of time. Spans must follow each other.
func (b *bursts) mean(p *pattern, from, to float64, random *rand.Rand) (loss float64) {
	for b.from < to {
		loss += b.loss * max(0, min(b.to, to)-max(b.from, from))
		if b.to > to {
			break
		}
		b.from = b.to + p.every*random.ExpFloat64()
		b.to = b.from + p.shortest + (p.longest-p.shortest)*random.Float64()
		b.loss = p.least * math.Pow(p.most/p.least, random.Float64())
	}
	return loss / (to - from)
}

type portWeather struct {
	load, congestion, pause float64
	incast, pauses          bursts
}

type rackWeather struct {
	congestion float64
	uplink     bursts
	// jobs has one for each half of the rack.
	jobs [2]struct{ load, until float64 }
}

// forecast sets the load and the congestion of every port and rack for a span of time.
func (n *network) forecast(since, length time.Duration) {
	if n.Jobs == NoJobs {
		return
	}
	from, to := since.Seconds(), (since + length).Seconds()
	for _, r := range n.racks {
		w := &r.weather
		for i := range w.jobs {
			switch job := &w.jobs[i]; {
			case n.Jobs == AlwaysBusy:
				job.load = 0.8
			case from < job.until:
			case job.load > 0:
				job.load, job.until = 0, from+1200*n.random.ExpFloat64()
			default:
				job.load, job.until = 0.5+0.4*n.random.Float64(), from+1200*n.random.ExpFloat64()
			}
		}
		w.congestion = w.uplink.mean(&uplink, from, to, n.random)
		if w.jobs[0].load+w.jobs[1].load == 0 {
			w.congestion = 0
		}
	}
	for _, p := range n.ports {
		w := &p.weather
		w.load = p.rack.weather.jobs[p.host%2].load
		w.pause, w.congestion = w.pauses.mean(&pauses, from, to, n.random), w.incast.mean(&incast, from, to, n.random)
		if w.load == 0 {
			w.congestion, w.pause = 0, 0
		}
	}
}
