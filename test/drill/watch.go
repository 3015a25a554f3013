package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/fabric-exporter/fabric_exporter/test/lab"
	"github.com/fabric-exporter/fabric_exporter/test/monitor"
)

// watch follows one fault through one monitor, from its injection until the rules say nothing more of its host.
type watch struct {
	*outcome
	view  view
	fault fault
	guest *lab.Guest

	injected, mended, closed time.Time
	// leading says whether the right suspect came first at the latest look.
	leading bool
}

func (w *watch) expected() string {
	switch w.fault.suspect {
	case thePort:
		return w.host + " rxe0/1"
	case theHost:
		return w.host
	case theRDSAddress:
		return w.guest.Addr(0).String()
	}
	return ""
}

// look brings the outcome up to date. others are the hosts of earlier faults whose alerts have yet to end.
func (w *watch) look(ctx context.Context, others []string) error {
	all, err := w.view.Alerts(ctx)
	if err != nil {
		return err
	}
	own := slices.DeleteFunc(all, func(a monitor.Alert) bool { return a.Labels["peer"] != w.host })
	w.readDeliveries()
	if !w.mended.IsZero() {
		return w.lookAfterRepair(ctx, len(own) > 0)
	}
	leader, err := w.leader(ctx, others)
	if err != nil {
		return err
	}
	w.leading = leader == w.expected()
	if w.named == 0 && leader != "" && w.leading {
		w.suspect, w.named = leader, time.Since(w.injected)
	}
	alerting := slices.ContainsFunc(own, func(a monitor.Alert) bool { return !a.Inhibited() && slices.Contains(w.fault.alerts, a.Name()) })
	switch {
	case alerting && w.fired == 0:
		w.fired = time.Since(w.injected)
	case !alerting && w.fired > 0:
		w.problem("%s ended before the repair", w.fault.alertNames())
	}
	return nil
}

// caught reports whether the fault may be mended: the right suspect leads, and the alert has been or will be delivered.
func (w *watch) caught() bool {
	return w.fired > 0 && w.ranked() && (w.delivered > 0 || w.fault.lingers())
}

func (w *watch) ranked() bool { return w.leading || w.fault.suspect == nobody || w.fault.brief }

// readDeliveries takes what Alertmanager has sent to its receiver about the fault's host.
func (w *watch) readDeliveries() {
	for _, d := range w.view.Delivered() {
		if d.At.Before(w.injected) || d.Labels["peer"] != w.host || slices.Contains(w.alerts, d.Name()) {
			continue
		}
		if d.Name() == w.fault.forerunner && (w.fired == 0 || d.At.Before(w.injected.Add(w.fired))) {
			continue
		}
		w.alerts = append(w.alerts, d.Name())
		switch {
		case !slices.Contains(w.fault.alerts, d.Name()):
			w.problem("%s reached a person", d.Name())
		case w.delivered == 0:
			w.delivered = d.At.Sub(w.injected)
		}
	}
}

func (w *watch) lookAfterRepair(ctx context.Context, firing bool) error {
	if firing {
		if time.Since(w.mended) > patience {
			w.problem("its alerts did not clear")
			w.close()
		}
		return nil
	}
	if w.fired > 0 && w.cleared == 0 {
		w.cleared = time.Since(w.mended)
	}
	left, err := w.view.Query(ctx, fmt.Sprintf(`(%s or fabric:internal:maintenance) and on (peer) label_replace(vector(1), "peer", %q, "", "")`, broken, w.host))
	if err == nil && len(left) > 0 && time.Since(w.mended) > patience {
		w.problem("its host stayed a suspect")
		left = nil
	}
	if err == nil && len(left) == 0 {
		w.close()
	}
	return err
}

func (w *watch) close() {
	w.closed = time.Now()
	if w.fired > 0 && w.delivered == 0 {
		w.problem("%s did not reach the receiver", w.fault.alertNames())
	}
}

// broken has the ports and hosts that the rules find failing, and not merely slow for a moment.
const broken = "fabric:suspect_port:score > 0.5 or fabric:suspect_host:score > 0.5"

// leader returns the first suspect, apart from some hosts. In a tie there is none.
func (w *watch) leader(ctx context.Context, except []string) (string, error) {
	// A port stands before its host.
	expr := fmt.Sprintf(`fabric:suspect_port:score{peer!~%[1]q} or on (peer) fabric:suspect_host:score{peer!~%[1]q}`, strings.Join(except, "|"))
	if w.fault.suspect == theRDSAddress {
		expr = "max by (address) (fabric:rds_address:blamed)"
	}
	suspects, err := w.view.Query(ctx, "sort_desc("+expr+")")
	if len(suspects) == 0 || len(suspects) > 1 && suspects[0].Value == suspects[1].Value {
		return "", err
	}
	return suspectName(suspects[0].Metric), err
}

func suspectName(m model.Metric) string {
	name := string(m["address"] + m["peer"])
	if m["device"] != "" {
		name += fmt.Sprintf(" %s/%s", m["device"], m["port"])
	}
	return name
}

// explains reports whether the fault accounts for a firing alert or a suspect at some time.
func (w *watch) explains(series model.Metric, at time.Time) bool {
	if string(series["peer"]) != w.host || at.Before(w.injected) {
		return false
	}
	switch alert := string(series["alertname"]); {
	case alert == "":
		return w.fault.suspect != nobody
	case series["component"] == "fabric" && w.fault.suspect == nobody:
		return slices.Contains(w.fault.alerts, alert)
	}
	return len(w.fault.alerts) > 0
}
