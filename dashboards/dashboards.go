// Package dashboards generates the Grafana dashboards, Prometheus rules and Alertmanager inhibitions that are
// committed beside it. After a change, run go generate.
package dashboards

//go:generate go run ./generate

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/prometheus/common/model"
	"go.yaml.in/yaml/v3"

	"github.com/fabric-exporter/fabric_exporter/dashboards/internal/boards"
	"github.com/fabric-exporter/fabric_exporter/dashboards/internal/rules"
)

// Timings are all the durations in the rules.
type Timings = rules.Timings

// Shipped returns the timings of the committed files.
func Shipped() Timings { return rules.Shipped() }

// Files returns the generated files by their paths: grafana/NAME.json, and rules.yml, scrape.yml, scrape-lean.yml, scrape-fleet.yml, scrape-probe.yml
// and alertmanager.yml under prometheus/.
func Files(t Timings) (map[string][]byte, error) {
	if err := t.Check(); err != nil {
		return nil, err
	}
	files := map[string][]byte{
		"prometheus/scrape.yml":       fmt.Appendf(nil, header+scrape, model.Duration(t.Scrape), model.Duration(t.Scrape*2/3), ""),
		"prometheus/scrape-lean.yml":  fmt.Appendf(nil, header+scrape, model.Duration(t.Scrape), model.Duration(t.Scrape*2/3), leanProfile),
		"prometheus/scrape-fleet.yml": fmt.Appendf(nil, header+scrapeFleet, model.Duration(t.Scrape), model.Duration(t.Scrape*2/3)),
		"prometheus/scrape-probe.yml": []byte(header + scrapeProbe),
	}
	var err error
	if files["prometheus/rules.yml"], err = withYAML(header, rules.New(t)); err != nil {
		return nil, err
	}
	route := fmt.Sprintf(header+alertmanager, model.Duration(t.Evaluation*5/2), model.Duration(3*t.Evaluation))
	inhibitions := map[string][]rules.Inhibition{"inhibit_rules": rules.Inhibitions()}
	if files["prometheus/alertmanager.yml"], err = withYAML(route, inhibitions); err != nil {
		return nil, err
	}
	for name, builder := range boards.All() {
		board, err := builder.Build()
		if err != nil {
			return nil, fmt.Errorf("build the dashboard %s: %w", name, err)
		}
		text, err := json.MarshalIndent(board, "", "  ")
		if err != nil {
			return nil, fmt.Errorf("encode the dashboard %s: %w", name, err)
		}
		files["grafana/"+name+".json"] = append(text, '\n')
	}
	return files, nil
}

func withYAML[T any](head string, value T) ([]byte, error) {
	out := bytes.NewBufferString(head)
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	err := encoder.Close()
	return out.Bytes(), err
}
