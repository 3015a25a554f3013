package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/fabric-exporter/fabric_exporter/test/lab"
)

const (
	poll     = 500 * time.Millisecond
	patience = 5 * time.Minute
)

// victim depends on the seed and the fault alone, so that a row can be repeated by itself.
// The hosts take turns, in an order that the seed chooses.
func victim(seed uint64, name string) int {
	row := slices.IndexFunc(faults(), func(f fault) bool { return f.name == name })
	return rand.New(rand.NewPCG(seed, 0)).Perm(hosts)[row%hosts]
}

// drill plays faults one after another.
//
// At the shipped timings an alert outlasts its fault by over a minute. The next fault does not wait for that:
// it comes at another host as soon as the daemons find all well again.
type drill struct {
	*fleet
	seed uint64
	// watches has all so far, the latest last.
	watches []*watch
	// audited is the time up to which all alerts and suspects have been checked.
	audited time.Time
}

// play goes through some faults. An error means that the lab is in no known state, and the drill could not go on.
func (d *drill) play(ctx context.Context, chosen []fault) error {
	for _, fault := range chosen {
		if err := d.exercise(ctx, fault); err != nil {
			for _, w := range d.watches {
				if w.closed.IsZero() {
					w.problem("the drill stopped")
				}
			}
			return fmt.Errorf("%s: %w", fault.name, err)
		}
	}
	return d.finish(ctx)
}

func (d *drill) outcomes() (outcomes []*outcome) {
	for _, w := range d.watches {
		outcomes = append(outcomes, w.outcome)
	}
	return outcomes
}

// exercise injects a fault, waits for its alert, and mends it.
func (d *drill) exercise(ctx context.Context, fault fault) error {
	g := d.lab.Guests()[victim(d.seed, fault.name)]
	if err := d.prepare(ctx, fault, g.Name()); err != nil {
		return err
	}
	var row []*watch
	for _, v := range d.views {
		row = append(row, &watch{view: v, fault: fault, guest: g, injected: time.Now(), outcome: &outcome{fault: fault.name, profile: v.profile, host: g.Name(), quick: fault.setup.quick}})
	}
	d.watches = append(d.watches, row...)
	fmt.Fprintf(d.log, "%s: %s, at %s\n", time.Now().Format(time.TimeOnly), fault.name, g.Name())
	undo, err := fault.inject(ctx, d.fleet, g)
	if err != nil {
		return err
	}
	if err := d.observe(ctx, fault, row); err != nil {
		return err
	}
	if fault.final {
		return d.abandon(ctx, row, undo)
	}
	if err := undo(ctx); err != nil {
		return err
	}
	for _, w := range row {
		w.mended = time.Now()
	}
	return nil
}

// observe waits for the fault's alert. For a fault that must raise none, it waits for as long as any would take.
func (d *drill) observe(ctx context.Context, fault fault, row []*watch) error {
	if fault.witness.expr != "" {
		if err := d.await(ctx, fault.witness); err != nil {
			row[0].problem("%v", err)
		}
	}
	if len(fault.alerts) == 0 {
		t := fault.setup.timings()
		linger := t.Scrape + 2*t.Evaluation
		if fault.setup.quick {
			linger += 2*t.Scrape + max(t.Window+t.Hold, t.Sustained)
		}
		return d.until(ctx, linger, func() bool { return false })
	}
	if err := d.until(ctx, patience+fault.longer, func() bool { return all(row, (*watch).caught) }); err != nil {
		return err
	}
	for _, w := range row {
		switch {
		case w.fired == 0:
			w.problem("%s did not fire", fault.alertNames())
		case !w.ranked():
			w.problem("%q did not lead the suspects", w.expected())
		}
		if len(w.problems) > 0 {
			d.describe(ctx, w.view)
		}
	}
	return nil
}

// abandon ends a row after which the rules would not come to rest, and the monitors with it.
func (d *drill) abandon(ctx context.Context, row []*watch, undo lab.Undo) error {
	for _, w := range row {
		w.close()
		fmt.Fprintln(d.log, w.row())
	}
	if err := d.finish(ctx); err != nil {
		return err
	}
	if err := d.stopMonitors(ctx); err != nil {
		return err
	}
	return undo(ctx)
}

// finish waits until the alerts of all faults so far have ended.
func (d *drill) finish(ctx context.Context) error {
	if err := d.until(ctx, 2*patience, func() bool { return len(d.openHosts()) == 0 }); err != nil {
		return err
	}
	return d.audit(ctx)
}

func all(watches []*watch, holds func(*watch) bool) bool {
	return !slices.ContainsFunc(watches, func(w *watch) bool { return !holds(w) })
}

// openHosts lists the hosts whose faults are still being watched.
func (d *drill) openHosts() (names []string) {
	for _, w := range d.watches {
		if w.closed.IsZero() {
			names = append(names, w.host)
		}
	}
	return names
}

// until keeps all open watches up to date, for a time or until something is done.
func (d *drill) until(ctx context.Context, limit time.Duration, done func() bool) error {
	for deadline := time.Now().Add(limit); ; time.Sleep(poll) {
		for _, w := range d.watches {
			if !w.closed.IsZero() {
				continue
			}
			others := slices.DeleteFunc(d.openHosts(), func(name string) bool { return name == w.host })
			if err := w.look(ctx, others); err != nil {
				return err
			}
			if !w.closed.IsZero() {
				fmt.Fprintln(d.log, w.row())
			}
		}
		if done() || time.Now().After(deadline) {
			return ctx.Err()
		}
	}
}

// audit holds every alert and suspect since the last audit against the faults. What none explains fails the latest row.
func (d *drill) audit(ctx context.Context) error {
	from := d.audited
	d.audited = time.Now()
	for _, v := range d.views {
		watches := slices.DeleteFunc(slices.Clone(d.watches), func(w *watch) bool { return w.view != v })
		if len(watches) == 0 {
			continue
		}
		latest := watches[len(watches)-1]
		seen, err := v.QueryRange(ctx, `ALERTS{alertstate="firing"} or `+broken, from, time.Second)
		if err != nil {
			return err
		}
		for _, series := range seen {
			unexplained := slices.IndexFunc(series.Values, func(sample model.SamplePair) bool {
				at := sample.Timestamp.Time()
				return !slices.ContainsFunc(watches, func(w *watch) bool {
					return (w == latest || w.closed.IsZero() || at.Before(w.closed)) && w.explains(series.Metric, at)
				})
			})
			if unexplained < 0 {
				continue
			}
			after := series.Values[unexplained].Timestamp.Time().Sub(latest.injected).Round(time.Second)
			if alert := series.Metric["alertname"]; alert != "" {
				latest.problem("%s fired for %q after %s", alert, series.Metric["peer"], after)
			} else {
				latest.problem("%s was blamed after %s", suspectName(series.Metric), after)
			}
			fmt.Fprintln(d.log, latest.row())
		}
	}
	return nil
}

// condition holds while its expression has a result.
type condition struct{ meaning, expr string }

// await returns when all the conditions hold together, in every monitor.
func (d *drill) await(ctx context.Context, conditions ...condition) error {
	var unmet []string
	var failed error
	err := d.until(ctx, patience, func() bool {
		unmet = nil
		for _, v := range d.views {
			for _, c := range conditions {
				result, err := v.Query(ctx, c.expr)
				if err != nil {
					failed = err
					return true
				}
				if len(result) == 0 && !slices.Contains(unmet, c.meaning) {
					unmet = append(unmet, c.meaning)
				}
			}
		}
		return len(unmet) == 0
	})
	if err = cmp.Or(err, failed); err != nil || len(unmet) == 0 {
		return err
	}
	d.describe(ctx, d.views[0])
	return fmt.Errorf("after %s it is still not so that %s", patience, strings.Join(unmet, ", or that "))
}
