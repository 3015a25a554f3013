package dashboards_test

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/dashboards"
)

type board struct {
	UID        string
	Templating struct{ List []struct{ Name, Type string } }
	Panels     []struct {
		ID                       int
		Type, Title, Description string
		Datasource               struct{ UID string }
		GridPos                  struct{ X, Y, W, H int }
		FieldConfig              struct{ Defaults struct{ Unit string } }
		Targets                  []struct {
			Expr  string
			Range bool
		}
	}
}

func TestDashboardsAreWhole(t *testing.T) {
	files := shipped(t)
	for name, text := range files {
		if !strings.HasSuffix(name, ".json") {
			continue
		}
		var b board
		if err := json.Unmarshal(text, &b); err != nil {
			t.Fatal(err)
		}
		declared := map[string]bool{}
		for _, v := range b.Templating.List {
			declared[v.Name] = true
		}
		for _, used := range regexp.MustCompile(`\$\{?([a-z]\w*)`).FindAllSubmatch(text, -1) {
			if !declared[string(used[1])] {
				t.Errorf("%s has no variable %s", name, used[1])
			}
		}
		for _, link := range regexp.MustCompile(`/d/fabric-(\w+)`).FindAllSubmatch(text, -1) {
			if files["grafana/"+string(link[1])+".json"] == nil {
				t.Errorf("%s links to %s, which is not there", name, link[0])
			}
		}
		taken := map[[2]int]string{}
		for _, p := range b.Panels {
			for cell := range p.GridPos.W * p.GridPos.H {
				at := [2]int{p.GridPos.X + cell%p.GridPos.W, p.GridPos.Y + cell/p.GridPos.W}
				if taken[at] != "" || at[0] >= 24 {
					t.Fatalf("%s: %q lies over %q, or the edge", name, p.Title, taken[at])
				}
				taken[at] = p.Title
			}
			if p.Type == "row" {
				continue
			}
			if p.Description == "" || p.Datasource.UID != "${datasource}" || p.Type != "table" && p.FieldConfig.Defaults.Unit == "" {
				t.Errorf("%s: %q lacks a description, the data source or a unit", name, p.Title)
			}
			for _, target := range p.Targets {
				raw := regexp.MustCompile(`fabric_(probe|port|rds|device)_\w+(\{instance=)?`).FindAllStringSubmatch(target.Expr, -1)
				for _, selector := range raw {
					if selector[2] == "" || b.UID == "fabric-fleet" && target.Range {
						t.Errorf("%s: %q reads %s of the whole fleet", name, p.Title, selector[0])
					}
				}
			}
		}
	}
}

// A misspelt name gives no error in Prometheus, only an alert that never fires.
func TestEveryRecordedSeriesThatIsReadIsWritten(t *testing.T) {
	files := shipped(t)
	for name, text := range files {
		for _, series := range regexp.MustCompile(`fabric:\w+:\w+`).FindAllString(string(text), -1) {
			if !strings.Contains(string(files["prometheus/rules.yml"]), "record: "+series+"\n") {
				t.Errorf("%s reads %s, which no rule records", name, series)
			}
		}
	}
}

func TestEachAlertHasARunbook(t *testing.T) {
	page, err := os.ReadFile("../docs/alerts.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, rule := range alertRules() {
		if !strings.Contains(string(page), "\n### "+rule.Alert+"\n") {
			t.Errorf("docs/alerts.md has no heading %s", rule.Alert)
		}
	}
}

func TestTimingsThatSilenceAnAlertAreRefused(t *testing.T) {
	for want, change := range map[string]func(*dashboards.Timings){
		"at least 1ms":  func(t *dashboards.Timings) { t.Hold = 0 },
		"four scrapes":  func(t *dashboards.Timings) { t.Scrape = time.Minute },
		"evaluation":    func(t *dashboards.Timings) { t.Evaluation = time.Hour },
		"recent must":   func(t *dashboards.Timings) { t.Recent = time.Second },
		"four samples":  func(t *dashboards.Timings) { t.Memory = time.Hour },
		"retired and t": func(t *dashboards.Timings) { t.Retired = time.Second },
	} {
		timings := dashboards.Shipped()
		change(&timings)
		if _, err := dashboards.Files(timings); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
