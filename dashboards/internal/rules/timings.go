package rules

import (
	"errors"
	"strings"
	"time"

	"github.com/prometheus/common/model"
)

// Timings are all the durations in the rules. No expression depends on them otherwise.
type Timings struct {
	Scrape     time.Duration // between scrapes
	Evaluation time.Duration // between evaluations of the alerts about outages and loss
	Window     time.Duration // over which rates are taken
	Hold       time.Duration // for which a condition that the daemon does not judge lasts before it alerts; most last a Window longer
	Recent     time.Duration // how long a flap, a reset or a corrupt payload counts
	Sustained  time.Duration // how long a port must be slow before it alerts
	Lasting    time.Duration // how long most of the fleet must be slow before it alerts
	Sample     time.Duration // between the samples of a baseline, which needs three
	Memory     time.Duration // the time that a baseline covers, and how long a port that was up counts as missing
	Retired    time.Duration // how long an RDS connection must stay down to count as retired
}

// Shipped returns the timings of the committed files.
func Shipped() Timings {
	return Timings{
		Scrape: 15 * time.Second, Evaluation: 10 * time.Second, Window: 2 * time.Minute, Hold: time.Minute,
		Recent: 15 * time.Minute, Sustained: 15 * time.Minute, Lasting: time.Hour,
		Sample: 20 * time.Minute, Memory: 72 * time.Hour, Retired: 24 * time.Hour,
	}
}

// Check refuses timings under which some alert could never fire.
func (t Timings) Check() error {
	switch {
	case min(t.Scrape, t.Evaluation, t.Hold, t.Sustained, t.Lasting, t.Sample) < time.Millisecond:
		return errors.New("every timing must be at least 1ms")
	case t.Window < 4*t.Scrape:
		return errors.New("the window must hold at least four scrapes")
	case t.Evaluation > min(t.Window, t.Sample, 2*time.Minute):
		return errors.New("the evaluation interval must be at most the window, the sample interval and 2m")
	case t.Recent < t.lossHold():
		return errors.New("recent must be at least the window plus the hold")
	case t.Memory < 4*t.Sample:
		return errors.New("the memory must hold at least four samples")
	case min(t.Retired, t.Memory) <= t.lossHold():
		return errors.New("retired and the memory must be longer than the window plus the hold")
	}
	return nil
}

// lossHold is longer than the window, so one burst, or what a mended outage leaves behind, never alerts.
func (t Timings) lossHold() time.Duration { return t.Window + t.Hold }

// The slower groups' intervals stay under 5 minutes, after which Prometheus no longer finds a series' last sample.
const longestInterval = 4 * time.Minute

func (t Timings) interval(wanted time.Duration) time.Duration {
	return max(t.Evaluation, min(wanted, longestInterval).Truncate(time.Second))
}

func (t Timings) hostsInterval() time.Duration { return t.interval(t.Hold / 2) }

// countersInterval has three evaluations span the loss hold, so that one burst of errors never alerts.
func (t Timings) countersInterval() time.Duration { return t.interval(t.lossHold() / 2) }

// inventoryInterval has two span it.
func (t Timings) inventoryInterval() time.Duration { return t.interval(t.lossHold()) }

func (t Timings) speedInterval() time.Duration { return t.interval(min(t.Sustained/4, t.Sample)) }

// replacer fills in the placeholders of expressions and annotations.
func (t Timings) replacer() *strings.Replacer {
	return strings.NewReplacer(
		"<window>", text(t.Window), "<gap>", text(4*t.Scrape),
		"<two loss holds>", text(2*t.lossHold()), "<hold>", text(t.Hold), "<half hold>", text(t.Hold/2), "<half loss hold>", text(t.lossHold()/2), "<recent seconds>", seconds(t.Recent),
		"<loss hold>", text(t.lossHold()), "<recent>", text(t.Recent), "<memory>", text(t.Memory),
		"<memory seconds>", seconds(t.Memory), "<retired seconds>", seconds(t.Retired),
		// A series that feeds on itself, or is seldom written, is read this far back. That outlasts a restart of Prometheus.
		"<bridge>", text(3*max(t.Sample, t.inventoryInterval())))
}

func text(d time.Duration) string { return model.Duration(d).String() }

func seconds(d time.Duration) string { return model.SampleValue(d.Seconds()).String() }
