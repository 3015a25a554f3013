// Command prometheus3 runs the part of "promtool test rules FILE" that the rule cases use, on Prometheus 3's engine.
// It is a module of its own, because the product needs none of Prometheus's dependencies.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/promqltest"
	"github.com/prometheus/prometheus/rules"
	"go.yaml.in/yaml/v3"
)

type caseFile struct {
	Rules []string `yaml:"rule_files"`
	Order []string `yaml:"group_eval_order"`
	Tests []ruleCase
}

type ruleCase struct {
	Interval model.Duration
	Input    []struct{ Series, Values string } `yaml:"input_series"`
	Alerts   []alertCheck                      `yaml:"alert_rule_test"`
	Queries  []queryCheck                      `yaml:"promql_expr_test"`
}

type alertCheck struct {
	At   model.Duration `yaml:"eval_time"`
	Name string         `yaml:"alertname"`
	Want []struct {
		Labels      map[string]string `yaml:"exp_labels"`
		Annotations map[string]string `yaml:"exp_annotations"`
	} `yaml:"exp_alerts"`
}

type queryCheck struct {
	At   model.Duration `yaml:"eval_time"`
	Expr string
	Want []struct{ Labels string } `yaml:"exp_samples"`
}

func main() {
	if err := run(os.Args[len(os.Args)-1]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var file caseFile
	if err := yaml.Unmarshal(text, &file); err != nil {
		return err
	}
	for _, c := range file.Tests {
		err = errors.Join(err, c.play(file))
	}
	return err
}

func (c ruleCase) play(file caseFile) (failures error) {
	var load strings.Builder
	fmt.Fprintf(&load, "load %s\n", c.Interval)
	for _, in := range c.Input {
		fmt.Fprintf(&load, "  %s %s\n", in.Series, in.Values)
	}
	db, err := promqltest.NewLazyLoader(load.String(), promqltest.LazyLoaderOpts{})
	if err != nil {
		return err
	}
	defer func() { failures = errors.Join(failures, db.Close()) }()
	query := rules.EngineQueryFunc(db.QueryEngine(), db.Storage())
	manager := rules.NewManager(&rules.ManagerOptions{
		QueryFunc: query, AppendableV2: db.Storage(), Context: context.Background(), Logger: slog.New(slog.DiscardHandler),
		NotifyFunc: func(context.Context, string, ...*rules.Alert) {},
	})
	loaded, errs := manager.LoadGroups(time.Duration(c.Interval), labels.EmptyLabels(), "", nil, false, file.Rules...)
	if errs != nil {
		return errors.Join(errs...)
	}
	var groups []*rules.Group
	for _, name := range file.Order {
		groups = append(groups, loaded[rules.GroupKey(file.Rules[0], name)])
	}
	for at := model.Duration(0); at <= c.Alerts[len(c.Alerts)-1].At; at += c.Interval {
		now := time.Unix(0, int64(at)).UTC()
		db.WithSamplesTill(now, func(err error) { failures = errors.Join(failures, err) })
		for _, g := range groups {
			g.Eval(db.Context(), now)
			for _, r := range g.Rules() {
				failures = errors.Join(failures, r.LastError())
			}
		}
		for _, check := range c.Alerts {
			if at <= check.At && check.At < at+c.Interval {
				failures = errors.Join(failures, check.against(groups))
			}
		}
	}
	for _, check := range c.Queries {
		failures = errors.Join(failures, check.against(query))
	}
	return failures
}

func (c alertCheck) against(groups []*rules.Group) error {
	var got, want []string
	for _, g := range groups {
		for _, rule := range g.AlertingRules() {
			for _, a := range rule.ActiveAlerts() {
				if rule.Name() == c.Name && a.State == rules.StateFiring {
					got = append(got, a.Labels.String()+a.Annotations.String())
				}
			}
		}
	}
	for _, a := range c.Want {
		a.Labels[labels.AlertName] = c.Name
		want = append(want, labels.FromMap(a.Labels).String()+labels.FromMap(a.Annotations).String())
	}
	return compare(c.Name, c.At, got, want)
}

func (c queryCheck) against(query rules.QueryFunc) error {
	result, err := query(context.Background(), c.Expr, time.Unix(0, int64(c.At)))
	if err != nil {
		return err
	}
	var got, want []string
	sorted := func(text string) string {
		return strings.Join(slices.Sorted(slices.Values(strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune("{}, ", r) }))), ",")
	}
	for _, s := range result {
		got = append(got, sorted(s.Metric.String()))
	}
	for _, s := range c.Want {
		want = append(want, sorted(s.Labels))
	}
	return compare(c.Expr, c.At, got, want)
}

func compare(what string, at model.Duration, got, want []string) error {
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		return fmt.Errorf("%s at %s:\n got %q\nwant %q", what, at, got, want)
	}
	return nil
}
