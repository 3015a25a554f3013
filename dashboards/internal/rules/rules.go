// Package rules writes the recording rules, the alerts and their inhibitions.
//
// Recorded series and alerts name the host that they are about in the label peer. A recorded pair keeps the
// exporter's labels, and names its source in host.
package rules

import (
	"strings"
	"time"
)

// File is a Prometheus rule file.
type File struct {
	Groups []Group `yaml:"groups"`
}

// Group is rules that are evaluated in order.
type Group struct {
	Name     string `yaml:"name"`
	Interval string `yaml:"interval"`
	Rules    []Rule `yaml:"rules"`
}

// Rule is a recording rule or an alert.
type Rule struct {
	Record      string            `yaml:"record,omitempty"`
	Alert       string            `yaml:"alert,omitempty"`
	Expr        string            `yaml:"expr"`
	For         string            `yaml:"for,omitempty"`
	Labels      map[string]string `yaml:"labels,omitempty"`
	Annotations map[string]string `yaml:"annotations,omitempty"`
}

// New returns the rules for some timings.
func New(t Timings) File {
	fill := t.replacer()
	group := func(name string, every time.Duration, parts ...[]Rule) Group {
		g := Group{Name: "fabric_exporter." + name, Interval: text(every)}
		for _, part := range parts {
			g.Rules = append(g.Rules, part...)
		}
		for i := range g.Rules {
			r := &g.Rules[i]
			r.Expr = fill.Replace(r.Expr)
			for key, value := range r.Annotations {
				r.Annotations[key] = fill.Replace(value)
			}
		}
		return g
	}
	// Prometheus runs groups side by side. What must agree within one evaluation shares a group.
	return File{Groups: []Group{
		group("faults", t.Evaluation, inventory(), faults(), corruption(), suspects(), faultAlerts(t), unexplained(t)),
		group("performance", t.Evaluation, load(), latency.rules(t), bandwidth.rules(t)),
		group("baselines", t.Sample, latency.baseline(), bandwidth.baseline(), linkBaselines()),
		group("ports", t.Evaluation, portAlerts(t)),
		group("rds", t.Evaluation, rds(t)),
		group("agents", t.Evaluation, agents(t)),
	}}
}

type severity string

const (
	critical severity = "critical"
	warning  severity = "warning"
	agent    severity = "info" // trouble with an exporter, which says nothing about the fabric
)

const runbook = "https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#"

// thePort names an alert's port in its summary, or its host alone if the probe runs between hosts.
const thePort = `{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }}`

func record(name, expr string) Rule { return Rule{Record: name, Expr: expr} }

func alert(name string, s severity, hold time.Duration, expr, summary string) Rule {
	r := Rule{Alert: name, Expr: expr,
		Labels:      map[string]string{"severity": string(s), "component": "fabric"},
		Annotations: map[string]string{"summary": summary, "runbook_url": runbook + strings.ToLower(name)}}
	if s == agent {
		r.Labels["component"] = "fabric_exporter"
	}
	if hold > 0 {
		r.For = text(hold)
	}
	return r
}
