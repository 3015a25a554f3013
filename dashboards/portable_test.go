package dashboards_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"github.com/fabric-exporter/fabric_exporter/dashboards"
	"github.com/fabric-exporter/fabric_exporter/dashboards/internal/rules"
)

func reads(expr, series string) bool { return regexp.MustCompile(series + `\b`).MatchString(expr) }

func TestEveryRulerCanRunTheRules(t *testing.T) {
	for _, group := range rules.New(dashboards.Shipped()).Groups {
		if len(group.Rules) > 20 {
			t.Errorf("%s has %d rules, and Mimir takes 20", group.Name, len(group.Rules))
		}
		for _, r := range group.Rules {
			name := r.Alert + r.Record
			if strings.Contains(r.Expr, "ignoring") || strings.Contains(r.Expr, "without") || strings.Contains(r.Expr, "ALERTS") {
				t.Errorf("%s would see a label that a ruler adds, or needs the ruler's own state", name)
			}
			if wait, _ := model.ParseDuration(r.For); wait > 0 && time.Duration(wait) < 10*time.Minute {
				t.Errorf("%s would wait %s anew after each restart of Prometheus", name, wait)
			}
			for _, other := range group.Rules {
				if r.Alert != "" && other.Record != "" && reads(r.Expr, other.Record) {
					t.Errorf("%s reads %s, which its own group records", name, other.Record)
				}
			}
		}
	}
}

// Such a read takes seconds at 10,000 hosts, and a few of them every 10 s leave Prometheus no time for the rest.
func TestNoAlertReadsASeriesOfEveryPort(t *testing.T) {
	ofEveryPort := regexp.MustCompile(`fabric_port_\w+|fabric:port:(up|info)\b|fabric:internal:last_cable`)
	for _, group := range rules.New(dashboards.Shipped()).Groups {
		for _, r := range group.Rules {
			fast := group.Interval == model.Duration(dashboards.Shipped().Evaluation).String()
			if series := ofEveryPort.FindString(r.Expr); series != "" && (r.Alert != "" || fast) {
				t.Errorf("%s%s reads %s every %s", r.Alert, r.Record, series, group.Interval)
			}
		}
	}
}

func TestTheLastGroupMayBeDropped(t *testing.T) {
	groups := rules.New(dashboards.Shipped()).Groups
	last := groups[len(groups)-1]
	var readers []string
	for name, text := range shipped(t) {
		if strings.HasSuffix(name, ".json") {
			readers = append(readers, string(text))
		}
	}
	for _, group := range groups[:len(groups)-1] {
		for _, r := range group.Rules {
			readers = append(readers, r.Expr)
		}
	}
	for _, r := range last.Rules {
		if r.Alert != "" || slices.ContainsFunc(readers, func(text string) bool { return reads(text, r.Record) }) {
			t.Errorf("%s%s of %s is needed", r.Alert, r.Record, last.Name)
		}
	}
}

// Without a cycle, following what hides an alert always ends at one that is delivered.
func TestTheInhibitionsHaveNoCycle(t *testing.T) {
	names := regexp.MustCompile(`Fabric\w+`)
	hides := map[string][]string{}
	for _, inhibition := range rules.Inhibitions() {
		for _, cause := range names.FindAllString(inhibition.Source[0], -1) {
			hides[cause] = append(hides[cause], names.FindAllString(inhibition.Target[0], -1)...)
		}
	}
	cleared := map[string]bool{}
	var follow func(chain []string)
	follow = func(chain []string) {
		last := chain[len(chain)-1]
		for _, next := range hides[last] {
			if slices.Contains(chain, next) {
				t.Fatalf("%s hides %s", strings.Join(chain, " hides "), next)
			}
			if !cleared[next] {
				follow(append(chain, next))
			}
		}
		cleared[last] = true
	}
	for cause := range hides {
		follow([]string{cause})
	}
	if len(cleared) < 30 {
		t.Errorf("only %d alerts are in inhibitions", len(cleared))
	}
}

// A rule that feeds on itself forgets everything if it looks back less far than its own last evaluation.
func TestRulesRememberAtAnyTimings(t *testing.T) {
	often := rules.Shipped()
	often.Sample = often.Evaluation
	for _, timings := range []rules.Timings{rules.Shipped(), often} {
		remembering := 0
		for _, g := range rules.New(timings).Groups {
			for _, r := range g.Rules {
				match := regexp.MustCompile(`last_over_time\(` + r.Record + `\[(\w+)\]`).FindStringSubmatch(r.Expr)
				if r.Record == "" || match == nil {
					continue
				}
				remembering++
				back, err := model.ParseDuration(match[1])
				interval, errInterval := model.ParseDuration(g.Interval)
				if err != nil || errInterval != nil || back < 2*interval {
					t.Errorf("%s runs every %s, and looks back %s", r.Record, g.Interval, match[1])
				}
			}
		}
		if remembering == 0 {
			t.Error("no rule feeds on itself")
		}
	}
}
