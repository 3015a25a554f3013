package rules

import (
	"fmt"
	"slices"
	"strings"
)

// Lists of labels.
const (
	port   = "peer, device, port"
	placed = "peer, rack, rail, device, port"
	near   = "host, device, port"           // a recorded pair's source
	far    = "peer, peer_device, peer_port" // a pair's target
	path   = "module, scope, device, port, peer, peer_device, peer_port"
	pair   = "instance, " + path
)

// lines puts the parts of an expression on lines of their own.
func lines(parts ...string) string { return strings.Join(parts, "\n") }

// in puts an expression in brackets.
func in(expr string) string {
	if len(expr) < 80 && !strings.Contains(expr, "\n") {
		return "(" + expr + ")"
	}
	return "(\n  " + strings.ReplaceAll(expr, "\n", "\n  ") + "\n)"
}

func list(labels ...string) string {
	return strings.Join(slices.DeleteFunc(labels, func(some string) bool { return some == "" }), ", ")
}

// by aggregates. The operator "median" stands for the quantile.
func by(operator, labels, expr string) string {
	switch operator {
	case "median":
		operator, expr = "quantile", "0.5, "+expr
	case "topk":
		expr = "1, " + expr
	}
	return operator + " by (" + labels + ") " + in(expr)
}

// held reads a gauge across a missed scrape, which would otherwise end an alert or start its wait anew.
func held(selector string) string { return "last_over_time(" + selector + "[<gap>])" }

// set gives every series a label.
func set(expr, label, value string) string {
	return "label_replace" + in(fmt.Sprintf(`%s, %q, %q, "", ""`, expr, label, value))
}

// copied takes labels in pairs, and copies the second of each to the first.
func copied(expr string, labels ...string) string {
	var tail string
	for i := 0; i < len(labels); i += 2 {
		tail += fmt.Sprintf(`, %q, "$1", %q, "(.*)")`, labels[i], labels[i+1])
	}
	return strings.Repeat("label_replace(", len(labels)/2) + strings.TrimSuffix(in(expr)[1:], ")") + tail
}

// hostNames has one series for each instance, whatever labels the ruler has added.
var hostNames = by("topk", "instance", "fabric:host:info")

// named replaces instance by the host's name and rack, and keeps the given labels. It aggregates before and after
// the join, so a host that is scraped twice, or two that share a name, cannot fail it for the fleet.
func named(operator, labels, expr string) string {
	return by("max", list("peer, rack", labels),
		lines(by(operator, list("instance", labels), expr), "* on (instance) group_left (peer, rack) "+hostNames))
}

// racked adds the rack to series about a host, where one is known. labels are theirs.
func racked(labels, series string) string {
	own := by("max", labels, series)
	return lines(own+" * on (peer) group_left (rack) "+by("topk", "peer", "fabric:host_rack:info"), "or on ("+labels+") "+own)
}

// alarm reads one of the daemon's series that name their own host and rack.
func alarm(labels, selector string) string {
	return by("max", labels, copied(held(selector), "rack", "peer_rack"))
}

// probed gives the daemon's series about a pair the name of its source as host.
func probed(labels, selector string) string {
	return by("max", list("host", labels), copied(selector, "host", "prober"))
}

// inMaintenance also reads the daemons' own series, which can be an evaluation ahead of the recorded one.
const inMaintenance = "(fabric:internal:maintenance or fabric_alarm_maintenance)"

// muted leaves out the hosts that are in maintenance.
func muted(expr string) string {
	if strings.Contains(expr, "\nor ") {
		expr = in(expr)
	}
	return lines(expr, "unless on (peer) "+inMaintenance)
}

// lasted selects the series of a recorded condition that also held a while ago, and half way since.
// wait is the placeholder "hold" or "loss hold".
func lasted(wait, labels, series string) string {
	on := "and on (" + labels + ") " + series
	return lines(by("max", labels, series), on+" offset <half "+wait+">", on+" offset <"+wait+">")
}

// lastedInRack is lasted for a condition with a rack label, which may change while it lasts.
func lastedInRack(wait, labels, series string) string {
	on := "and on (" + labels + ") " + series
	return lines(by("topk", labels, by("max", list(labels, "rack"), series)), on+" offset <half "+wait+">", on+" offset <"+wait+">")
}

// outgoing aggregates recorded pairs for the port that they start from.
func outgoing(operator, labels, expr string) string {
	return by("max", list(port, "direction", labels), set(copied(by(operator, list(near, labels), expr), "peer", "host"), "direction", "out"))
}

// incoming aggregates pairs, recorded or not, for the port that they lead to.
func incoming(operator, labels, expr string) string {
	return by("max", list(port, "direction", labels),
		set(copied(by(operator, list(far, labels), expr), "device", "peer_device", "port", "peer_port"), "direction", "in"))
}

// ends aggregates recorded pairs for both of their ports.
func ends(operator, labels, expr string) string {
	return lines(outgoing(operator, labels, expr), "or "+incoming(operator, labels, expr))
}

// scrapedOutgoing is outgoing for the exporter's own series.
func scrapedOutgoing(operator, labels, expr string) string {
	own := list("device, port", labels)
	return set(by("max", list("peer", own), lines(by(operator, list("instance", own), expr), "* on (instance) group_left (peer) "+hostNames)), "direction", "out")
}

// notFrom and notTo leave out the recorded pairs that start from, or lead to, one of some ports.
func notFrom(labels, ports string) string {
	return "unless on (" + list(near, labels) + ") " + copied(ports, "host", "peer")
}

func notTo(labels, ports string) string {
	return "unless on (" + list(far, labels) + ") " + copied(ports, "peer_device", "device", "peer_port", "port")
}
