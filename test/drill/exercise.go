package main

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/lab"
	"github.com/fabric-exporter/fabric_exporter/test/monitor"
)

const (
	poll     = 500 * time.Millisecond
	patience = 4 * time.Minute
)

// victim depends on the seed and the fault's name alone, so that a row can be repeated by itself.
func victim(seed uint64, name string) int {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return rand.New(rand.NewPCG(seed, hash.Sum64())).IntN(hosts)
}

// exercise injects a fault, watches, and mends it. An error means that the drill cannot go on.
func (f *fleet) exercise(ctx context.Context, fault fault, seed uint64) (o outcome, err error) {
	g := f.lab.Guests()[victim(seed, fault.name)]
	w := &watch{fleet: f, fault: fault, guest: g, outcome: outcome{fault: fault.name, host: g.Name()}}
	if err = w.run(ctx); err != nil {
		w.stopped, err = true, fmt.Errorf("%s: %w", fault.name, err)
	}
	return w.outcome, err
}

// watch follows one fault.
type watch struct {
	fleet *fleet
	fault fault
	guest *lab.Guest
	outcome

	injected time.Time
	// The rest is from the latest look.
	leader  string
	visible []string // alerts that nothing inhibits
	firing  int
}

func (w *watch) run(ctx context.Context) error {
	if err := w.fleet.prepare(ctx, w.fault.setup); err != nil {
		return err
	}
	w.injected = time.Now()
	undo, err := w.fault.inject(ctx, w.fleet, w.guest)
	if err != nil {
		return err
	}
	if err := w.observe(ctx); err != nil {
		return err
	}
	if len(w.problems) > 0 {
		w.fleet.describe(ctx)
	}
	if undo == nil {
		return nil
	}
	if err := undo(ctx); err != nil {
		return err
	}
	return w.recover(ctx)
}

// observe waits for the fault's alert. For a fault that must raise none, it waits for as long as any would take.
func (w *watch) observe(ctx context.Context) error {
	t := w.fault.setup.timings()
	linger := 3*t.Scrape + 4*t.Evaluation
	if w.fault.setup.quick {
		linger += max(t.Window+t.Hold, t.Sustained)
	}
	if w.fault.witness.expr != "" {
		if err := w.fleet.await(ctx, w.fault.witness); err != nil {
			w.problem("%v", err)
		}
	}
	expected := strings.Join(w.fault.alerts, " or ")
	if expected != "" {
		fired, err := w.until(ctx, patience, w.alerting)
		if err != nil {
			return err
		}
		if fired {
			w.alerted = time.Since(w.injected)
		} else {
			w.problem("%s did not fire", expected)
		}
		if _, err := w.until(ctx, patience, w.delivered); err != nil {
			return err
		}
		if !w.delivered() {
			w.problem("%s did not reach the receiver", expected)
		}
		if w.leader != w.expected() && w.fault.suspect != nobody {
			w.problem("%q led the suspects at the alert, and not %q", w.leader, w.expected())
		}
	} else if _, err := w.until(ctx, linger, func() bool { return false }); err != nil {
		return err
	}
	if w.alerts = w.visible; w.alerted > 0 && !w.alerting() {
		w.problem("%s ended before the repair", expected)
	}
	for _, name := range w.visible {
		if !slices.Contains(w.fault.alerts, name) {
			w.problem("%s reached a person too", name)
		}
	}
	return nil
}

// delivered reports whether Alertmanager has sent the fault's alert to its receiver.
func (w *watch) delivered() bool {
	return slices.ContainsFunc(w.fleet.monitor.Delivered(), func(d monitor.Delivery) bool {
		return d.At.After(w.injected) && slices.Contains(w.fault.alerts, d.Name())
	})
}

func (w *watch) alerting() bool {
	return slices.ContainsFunc(w.visible, func(name string) bool { return slices.Contains(w.fault.alerts, name) })
}

// recover waits until no alert fires and no pair is faulty. What a fault leaves behind must not blame others either.
func (w *watch) recover(ctx context.Context) error {
	mended := time.Now()
	cleared, err := w.until(ctx, patience, func() bool { return w.firing == 0 })
	if err != nil {
		return err
	}
	if !cleared {
		w.problem("%s did not clear", strings.Join(w.visible, ", "))
	} else if w.alerted > 0 {
		w.cleared = time.Since(mended)
	}
	if err := w.fleet.awaitCalm(ctx); err != nil {
		return err
	}
	fired, err := w.fleet.monitor.QueryRange(ctx, `ALERTS{alertstate="firing", component="fabric"}`, w.injected, time.Second)
	for _, series := range fired {
		w.judge(string(series.Metric["alertname"]), string(series.Metric["peer"]))
	}
	return err
}

func (w *watch) until(ctx context.Context, limit time.Duration, done func() bool) (bool, error) {
	for deadline := time.Now().Add(limit); ; time.Sleep(poll) {
		if err := w.look(ctx); err != nil {
			return false, err
		}
		if done() || time.Now().After(deadline) {
			return done(), nil
		}
	}
}

func (w *watch) expected() string {
	switch w.fault.suspect {
	case thePort:
		return w.guest.Name() + " rxe0/1"
	case theHost:
		return w.guest.Name()
	case theRDSAddress:
		return w.guest.Addr(0).String()
	}
	return ""
}

// judge holds an alert about the fabric against the fault.
func (w *watch) judge(alert, host string) {
	if w.fault.suspect == nobody || host != w.guest.Name() {
		w.problem("%s fired for %q", alert, host)
	}
}

func (w *watch) look(ctx context.Context) error {
	if err := w.rank(ctx); err != nil {
		return err
	}
	alerts, err := w.fleet.monitor.Alerts(ctx)
	w.visible, w.firing = nil, len(alerts)
	for _, a := range alerts {
		if a.Labels["component"] == "fabric" {
			w.judge(a.Name(), a.Labels["peer"])
		}
		if !a.Inhibited() && !slices.Contains(w.visible, a.Name()) {
			w.visible = append(w.visible, a.Name())
		}
	}
	slices.Sort(w.visible)
	return err
}

// rank finds the leading suspect. In a tie there is none.
func (w *watch) rank(ctx context.Context) error {
	// A port stands before its host.
	expr := "fabric:suspect_port:score or on (peer) fabric:suspect_host:score"
	if w.fault.suspect == theRDSAddress {
		expr = "max by (address) (fabric:rds_address:blamed)"
	}
	suspects, err := w.fleet.monitor.Query(ctx, "sort_desc("+expr+")")
	w.leader = ""
	for i, s := range suspects {
		name := string(s.Metric["address"] + s.Metric["peer"])
		if device := s.Metric["device"]; device != "" {
			name += fmt.Sprintf(" %s/%s", device, s.Metric["port"])
		}
		if i == 0 && (len(suspects) == 1 || s.Value > suspects[1].Value) {
			w.leader = name
		}
		// A score over 0.5 says that something is broken, and not merely slow for a moment.
		if peer := string(s.Metric["peer"]); s.Value > 0.5 && peer != "" && (w.fault.suspect == nobody || peer != w.guest.Name()) {
			w.problem("%s was blamed", name)
		}
	}
	if w.named == 0 && w.leader != "" && w.leader == w.expected() {
		w.suspect, w.named = w.leader, time.Since(w.injected)
	}
	return err
}
