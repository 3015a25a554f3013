package dashboards_test

import (
	"cmp"
	"flag"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"go.yaml.in/yaml/v3"

	"github.com/fabric-exporter/fabric_exporter/dashboards"
	"github.com/fabric-exporter/fabric_exporter/dashboards/internal/rules"
	"github.com/fabric-exporter/fabric_exporter/test/short"
)

// scenario is a case for promtool test rules, against the committed rules.
type scenario struct {
	name   string
	shape  shape
	step   time.Duration // of scrapes and evaluations; the default is 30s
	play   func(*moment)
	checks []check
}

// check lists every alert that fires at a time, as "Name a=b c=d: summary". A further line is its description.
type check struct {
	at     time.Duration
	firing []string
	first  []string // if set, the labels of the worst suspects, of which there are no more
}

func fire(at time.Duration, alerts ...string) check { return check{at: at, firing: alerts} }

func quiet(at time.Duration) check { return check{at: at} }

func (c check) suspecting(ports ...string) check {
	c.first = append([]string{}, ports...)
	return c
}

type (
	unitTests struct {
		Rules    []string       `yaml:"rule_files"`
		Interval model.Duration `yaml:"evaluation_interval"`
		Order    []string       `yaml:"group_eval_order"`
		Tests    []unitTest     `yaml:"tests"`
	}
	unitTest struct {
		Interval model.Duration      `yaml:"interval"`
		Input    []map[string]string `yaml:"input_series"`
		Alerts   []alertTest         `yaml:"alert_rule_test"`
		Queries  []queryTest         `yaml:"promql_expr_test"`
	}
	alertTest struct {
		At   model.Duration                 `yaml:"eval_time"`
		Name string                         `yaml:"alertname"`
		Want []map[string]map[string]string `yaml:"exp_alerts"`
	}
	queryTest struct {
		At   model.Duration `yaml:"eval_time"`
		Expr string         `yaml:"expr"`
		Want []sample       `yaml:"exp_samples"`
	}
	sample struct {
		Labels string  `yaml:"labels"`
		Value  float64 `yaml:"value"`
	}
)

func alertRules() (alerts []rules.Rule) {
	for _, group := range rules.New(dashboards.Shipped()).Groups {
		for _, r := range group.Rules {
			if r.Alert != "" {
				alerts = append(alerts, r)
			}
		}
	}
	return alerts
}

// tests has promtool compare every alert, so each one that a check does not list must be quiet.
func (c check) tests(t *testing.T, into *unitTest) {
	listed := 0
	for _, rule := range alertRules() {
		test := alertTest{At: model.Duration(c.at), Name: rule.Alert}
		for _, text := range c.firing {
			head, words, _ := strings.Cut(text, ": ")
			fields := strings.Fields(head)
			if fields[0] != rule.Alert {
				continue
			}
			labels, annotations := maps.Clone(rule.Labels), maps.Clone(rule.Annotations)
			maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
			for _, field := range fields[1:] {
				key, value, _ := strings.Cut(field, "=")
				labels[key] = value
			}
			summary, description, described := strings.Cut(words, "\n")
			if annotations["summary"] = summary; described {
				annotations["description"] = description
			}
			test.Want = append(test.Want, map[string]map[string]string{"exp_labels": labels, "exp_annotations": annotations})
			listed++
		}
		into.Alerts = append(into.Alerts, test)
	}
	if listed != len(c.firing) {
		t.Fatalf("an unknown alert is among %q", c.firing)
	}
	if c.first != nil {
		test := queryTest{At: model.Duration(c.at), Expr: "group by (peer, device, port) (fabric:suspect_port:score)"}
		for _, labels := range c.first {
			test.Want = append(test.Want, sample{braces(labels), 1})
		}
		into.Queries = append(into.Queries, test)
	}
}

var (
	promtool = flag.String("promtool", "promtool", "the program that runs the rule cases")
	every    = flag.Bool("every-way", false, "run each rule case plainly too, and not only with duplicate scrapes and a label from the ruler")
)

// order has the records before what reads them. A server runs the groups side by side, which only makes alerts later.
var order = strings.Fields("hosts counters inventory performance signals agent_conditions rds_conditions baselines faults links warnings cables agents idle_agents " + rules.Optional)

// rulesFile returns the committed rules, or else the same as a ruler runs them that adds a label to all that it records.
func rulesFile(t *testing.T, labelled bool) string {
	file := rules.New(dashboards.Shipped())
	if !labelled {
		return must(filepath.Abs("prometheus/rules.yml"))
	}
	for _, group := range file.Groups {
		for i, r := range group.Rules {
			if r.Record != "" {
				group.Rules[i].Labels = map[string]string{"ruler": "0"}
			}
		}
	}
	return writeYAML(t, file)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func writeYAML[T any](t *testing.T, value T) string {
	path := filepath.Join(t.TempDir(), "file.yml")
	if err := os.WriteFile(path, must(yaml.Marshal(value)), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// run plays the case. With duplicates, a second job and replica scrape each host too, and the ruler adds a label.
func (s scenario) run(t *testing.T, duplicates bool) {
	t.Parallel()
	r := &recorder{step: cmp.Or(s.step, 30*time.Second), samples: map[string]map[int]float64{}, totals: map[string]float64{}}
	for now := time.Duration(0); now <= s.checks[len(s.checks)-1].at; now += r.step {
		m := s.shape.healthy(r, now)
		s.play(m)
		m.export()
		r.index++
	}
	test := unitTest{Interval: model.Duration(r.step)}
	for _, series := range slices.Sorted(maps.Keys(r.samples)) {
		test.Input = append(test.Input, map[string]string{"series": series, "values": r.values(series)})
		if again := strings.Replace(series, `job="fabric"`, `job="again",replica="b"`, 1); duplicates && again != series {
			test.Input = append(test.Input, map[string]string{"series": again, "values": r.values(series)})
		}
	}
	for _, c := range s.checks {
		c.tests(t, &test)
	}
	file := unitTests{Rules: []string{rulesFile(t, duplicates)}, Interval: test.Interval, Tests: []unitTest{test}}
	for _, name := range order {
		file.Order = append(file.Order, "fabric_exporter."+name)
	}
	tool(t, *promtool, "test", "rules", writeYAML(t, file))
}

func tool(t *testing.T, name string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Env = append(os.Environ(), "TMPDIR="+t.TempDir(), "GOGC=400")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%s: %v\n%s", name, err, out)
	}
}

func scenarios() []scenario {
	return slices.Concat(faultScenarios(), linkScenarios(), portScenarios(), cableScenarios(), speedScenarios(), rdsScenarios(), agentScenarios())
}

func TestRules(t *testing.T) {
	short.Skip(t, short.NeedsProgram)
	for _, s := range scenarios() {
		t.Run(s.name+", with duplicates", func(t *testing.T) { s.run(t, true) })
		if *every {
			t.Run(s.name, func(t *testing.T) { s.run(t, false) })
		}
	}
}

func TestEachAlertHasAFiringCase(t *testing.T) {
	fired := map[string]bool{}
	for _, s := range scenarios() {
		for _, c := range s.checks {
			for _, text := range c.firing {
				fired[strings.TrimSuffix(strings.Fields(text)[0], ":")] = true
			}
		}
	}
	for _, rule := range alertRules() {
		if !fired[rule.Alert] {
			t.Errorf("%s fires in no case", rule.Alert)
		}
	}
}

func TestToolsAcceptTheFiles(t *testing.T) {
	short.Skip(t, short.NeedsProgram)
	tool(t, "promtool", "check", "rules", "--lint-fatal", "prometheus/rules.yml")
	tool(t, "promtool", "check", "config", "prometheus/scrape.yml", "prometheus/scrape-lean.yml", "prometheus/scrape-fleet.yml", "prometheus/scrape-probe.yml")
	tool(t, "amtool", "check-config", "prometheus/alertmanager.yml")
}
