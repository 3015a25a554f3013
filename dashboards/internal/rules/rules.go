// Package rules writes the recording rules, the alerts and their inhibitions.
//
// Recorded series and alerts name the host that they are about in the label peer. A recorded pair keeps the
// exporter's labels, and names its source in host.
//
// The rules keep to what every ruler can run:
//   - A group has at most 20 rules, and no alert reads what its own group records.
//   - Each join names its labels, and each result is aggregated. A second scrape, or a label that the ruler adds, thus changes nothing.
//   - No alert waits with a short "for", which Prometheus forgets when it restarts. It looks back at a recorded condition instead.
package rules

import (
	"slices"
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
	var f File
	fill := t.replacer()
	group := func(name string, every time.Duration, parts ...[]Rule) {
		g := Group{Name: "fabric_exporter." + name, Interval: text(every), Rules: slices.Concat(parts...)}
		for i := range g.Rules {
			r := &g.Rules[i]
			r.Expr = fill.Replace(r.Expr)
			for key, value := range r.Annotations {
				r.Annotations[key] = fill.Replace(value)
			}
		}
		f.Groups = append(f.Groups, g)
	}
	// The first three read only what is wrong, and a series or two of each host. The others read more, less often.
	group("signals", t.Evaluation, signals(), suspects())
	group("faults", t.Evaluation, faultAlerts())
	group("links", t.Evaluation, linkAlerts())
	group("hosts", t.hostsInterval(), hosts(), faultyPairs(), rackCutOff(), pickTroubledCables())
	group("agent_conditions", t.hostsInterval(), agentConditions())
	group("rds_conditions", t.hostsInterval(), rdsConditions())
	group("counters", t.countersInterval(), portConditions())
	group("inventory", t.inventoryInterval(), inventory(), links(), rememberCables(), drift())
	group("performance", t.speedInterval(), load(), latency.records(), bandwidth.records(), slowAcrossRacks())
	group("baselines", t.Sample, latency.baseline(), bandwidth.baseline(), linkBaselines())
	group("warnings", t.hostsInterval(), portAlerts(), pairAlerts(), latency.alerts(t), bandwidth.alerts(t), rdsAlerts())
	group("cables", t.hostsInterval(), cableAlerts(t))
	group("agents", t.hostsInterval(), agentAlerts())
	group("idle_agents", t.inventoryInterval(), idleAgentAlerts(t))
	group(Optional, t.inventoryInterval(), compatibility())
	return f
}

// Optional ends the name of the last group, which no alert or dashboard needs.
const Optional = "compatibility"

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

// internal names a series that only these rules and dashboards read. It may change in any release.
func internal(name string) string { return "fabric:internal:" + name }

func alert(name string, s severity, expr, summary string) Rule {
	r := Rule{Alert: name, Expr: expr,
		Labels:      map[string]string{"severity": string(s), "component": "fabric"},
		Annotations: map[string]string{"summary": summary, "runbook_url": runbook + strings.ToLower(name)}}
	if s == agent {
		r.Labels["component"] = "fabric_exporter"
	}
	return r
}

// counted writes an alert's value with a noun, in the singular or the plural.
func counted(one, several string) string {
	return "{{ $value }} {{ if eq $value 1.0 }}" + one + "{{ else }}" + several + "{{ end }}"
}

// after has an alert wait. Prometheus carries a wait of 10 minutes or more across its restart.
func (r Rule) after(wait time.Duration) Rule {
	r.For = text(wait)
	return r
}

// hiding keeps labels for the summary, and takes them off the alert, which would otherwise end whenever one changed.
func (r Rule) hiding(labels string) Rule {
	for label := range strings.SplitSeq(labels, ", ") {
		r.Labels[label] = ""
	}
	return r
}
