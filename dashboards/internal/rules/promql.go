package rules

import (
	"fmt"
	"strings"
)

// Lists of labels.
const (
	port = "peer, device, port"
	near = "host, device, port"           // a recorded pair's source
	far  = "peer, peer_device, peer_port" // a pair's target
	path = "module, scope, device, port, peer, peer_device, peer_port"
	pair = "instance, " + path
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
	return strings.Trim(strings.Join(labels, ", "), ", ")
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

// named replaces instance by the host's name and rack, and keeps the given labels. It aggregates before and after
// the join, so a host that is scraped twice, or two that share a name, cannot fail it for the fleet.
func named(operator, labels, expr string) string {
	return by("max", list("peer, rack", labels),
		lines(by(operator, list("instance", labels), expr), "* on (instance) group_left (peer, rack) fabric:host:info"))
}

// sourced gives pairs their source's name as host.
func sourced(labels, expr string) string {
	return by("max", list("host", labels), lines(in(expr), "* on (instance) group_left (host) "+copied("fabric:host:info", "host", "peer")))
}

// racked adds the rack to series about a host, where one is known.
func racked(series string) string {
	return lines(series+" * on (peer) group_left (rack) fabric:host_rack:info", "or ignoring (rack) "+series)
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
	return "max without (rack) " + in(set(named(operator, list("device, port", labels), expr), "direction", "out"))
}

// notFrom and notTo leave out the recorded pairs that start from, or lead to, one of some ports.
func notFrom(labels, ports string) string {
	return "unless on (" + list(near, labels) + ") " + copied(ports, "host", "peer")
}

func notTo(labels, ports string) string {
	return "unless on (" + list(far, labels) + ") " + copied(ports, "peer_device", "device", "peer_port", "port")
}

// firing selects alerts.
func firing(names ...string) string {
	return `ALERTS{alertstate="firing", alertname=~"` + strings.Join(names, "|") + `"}`
}
