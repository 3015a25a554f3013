package contract_test

import (
	"fmt"
	"go/ast"
	"go/types"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	dto "github.com/prometheus/client_model/go"
	"go.yaml.in/yaml/v3"

	"github.com/fabric-exporter/fabric_exporter/test/contract"
)

// metric is what all series of one name have in common.
type metric struct {
	name, kind, help string
	labels           []string // those that any of them has
	quantiles        []string
}

// at says at which quantiles a summary is given.
func (m metric) at() string {
	if m.quantiles == nil {
		return ""
	}
	return " at " + strings.Join(m.quantiles, ", ")
}

// summarise leaves out the metrics of Go and of the process, which are client_golang's to name.
func summarise(families []*dto.MetricFamily) []metric {
	byName := map[string]metric{}
	for _, family := range families {
		name := family.GetName()
		if strings.HasPrefix(name, "go_") || strings.HasPrefix(name, "process_") {
			continue
		}
		labels, quantiles := byName[name].labels, byName[name].quantiles
		for _, series := range family.GetMetric() {
			for _, q := range series.GetSummary().GetQuantile() {
				quantiles = append(quantiles, fmt.Sprint(q.GetQuantile()))
			}
			for _, pair := range series.GetLabel() {
				labels = append(labels, pair.GetName())
			}
		}
		slices.Sort(labels)
		slices.Sort(quantiles)
		byName[name] = metric{name, strings.ToLower(family.GetType().String()), family.GetHelp(), slices.Compact(labels), slices.Compact(quantiles)}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b metric) int { return strings.Compare(a.name, b.name) })
}

func TestContractOfMetrics(t *testing.T) {
	var lines []string
	shown := map[string]bool{}
	list := func(route string, families []*dto.MetricFamily) {
		for _, m := range summarise(families) {
			lines, shown[m.help] = append(lines, fmt.Sprintf("%s %s %s {%s}%s", route, m.name, m.kind, strings.Join(m.labels, ","), m.at())), true
		}
	}
	// An alarm has two forms: on a host that knows nothing of its cables, and on one that does.
	uncabled := daemonFamilies(t)
	list("/metrics", uncabled)
	list("/metrics", append(uncabled, everyKindOfLink(t)...))
	list("/probe", probeFamilies(t))
	list("fleet /metrics", fleetFamilies(t))
	slices.Sort(lines)
	lines = slices.Compact(lines)
	for _, help := range helpTexts(t) {
		if !shown[help] {
			t.Errorf("no scrape here shows the metric %q: add its case to scrapes_test.go, or to its collector's golden scrape", help)
		}
	}
	contract.Check(t, contract.Metric, lines)
}

// helpTexts finds every metric that the code declares, by the parameter or field that takes its help.
func helpTexts(t *testing.T) (texts []string) {
	all := source(t)
	for call := range every[*ast.CallExpr](all) {
		signature, ok := call.info.TypeOf(call.node.Fun).(*types.Signature)
		ofMetrics := strings.HasPrefix(call.pkg, "collector") || strings.HasPrefix(types.ExprString(call.node.Fun), "prometheus.")
		for i, arg := range call.node.Args {
			if text, constant := call.text(arg); ok && constant && ofMetrics && i < signature.Params().Len() && signature.Params().At(i).Name() == "help" {
				texts = append(texts, text)
			}
		}
	}
	for pair := range every[*ast.KeyValueExpr](all) {
		if key, ok := pair.node.Key.(*ast.Ident); ok && key.Name == "Help" && pair.info.ObjectOf(key).Pkg().Name() == "prometheus" {
			text, _ := pair.text(pair.node.Value)
			texts = append(texts, text)
		}
	}
	if len(texts) < 100 {
		t.Errorf("only %d metrics were found in the code", len(texts))
	}
	return texts
}

func TestContractOfRules(t *testing.T) {
	text, err := os.ReadFile(contract.Path(t, "dashboards/prometheus/rules.yml"))
	must(t, err)
	var file struct {
		Groups []struct {
			Rules []struct{ Record, Alert string }
		}
	}
	must(t, yaml.Unmarshal(text, &file))
	var records, alerts []string
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			if strings.HasPrefix(rule.Record, "fabric:internal:") { // not promised
				continue
			}
			if rule.Record != "" {
				records = append(records, rule.Record)
			} else {
				alerts = append(alerts, rule.Alert)
			}
		}
	}
	t.Run("recorded series", func(t *testing.T) { contract.Check(t, contract.Record, records) })
	t.Run("alerts", func(t *testing.T) { contract.Check(t, contract.Alert, alerts) })
}
