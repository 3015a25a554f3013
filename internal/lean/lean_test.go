package lean

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

func filter(t *testing.T, text string) string {
	t.Helper()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	byName, err := parser.TextToMetricFamilies(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	var families []*dto.MetricFamily
	for _, family := range byName {
		families = append(families, family)
	}
	var out strings.Builder
	for _, family := range Filter(families) {
		if _, err := expfmt.MetricFamilyToText(&out, family); err != nil {
			t.Fatal(err)
		}
	}
	return out.String()
}

func TestAPairIsThereOnlyInTroubleAndHasNoCounter(t *testing.T) {
	series := map[string]bool{
		`fabric_probe_trouble{module="ping",device="d0",peer="b"}`:          true,
		`fabric_probe_success{module="ping",device="d0",peer="b"}`:          true,
		`fabric_probe_pings_lost_total{module="ping",device="d0",peer="b"}`: false,
		`fabric_probe_failures_total{module="ping",device="d0",peer="b"}`:   false,
		`fabric_probe_success{module="ping",device="d1",peer="b"}`:          false,
		`fabric_probe_success{module="rds",peer="c",tos="0"}`:               true,
		`fabric_peer_info{peer="b"}`:                                        true,
		`fabric_peer_info{peer="c"}`:                                        false,
		`fabric_port_transmit_bytes_total{device="d0"}`:                     true,
		`fabric_port_transmit_packets_total{device="d0"}`:                   false,
		`fabric_port_transmit_packets_total{device="d1"}`:                   true,
	}
	text := ""
	for name := range series {
		text += name + " 1\n"
	}
	kept := filter(t, text)
	for name, want := range series {
		if strings.Contains(kept, name) != want {
			t.Errorf("%s is kept: %t", name, !want)
		}
	}
}

var scraped = regexp.MustCompile(`\b(?:fabric|process)_[a-z_]+`)

// ofFleet matches the series of the fleet command, which has no profiles.
var ofFleet = regexp.MustCompile(`^fabric_(fleet_|link_fault|switch_fault)`)

// lacking returns the daemon's metrics in text that the profile never has.
func lacking(text string) []string {
	s := scrape{}
	most := &dto.Metric{Label: []*dto.LabelPair{{Name: new("tos"), Value: new("0")}, {Name: new("event"), Value: new("down")}}}
	return slices.DeleteFunc(scraped.FindAllString(text, -1), func(name string) bool {
		return s.keeps(name, most) || ofFleet.MatchString(name) || name == "fabric_peer_info" || name == "fabric_exporter" // the last is a label's value
	})
}

func TestTheRulesNeedNoOtherSeries(t *testing.T) {
	rules, err := os.ReadFile("../../dashboards/prometheus/rules.yml")
	needed, _, found := strings.Cut(string(rules), "name: fabric_exporter.compatibility")
	if err != nil || !found {
		t.Fatal("no rules: ", err)
	}
	if names := lacking(needed); len(names) > 0 {
		t.Errorf("the rules read %v", names)
	}
}

func TestEachPanelWorksOrSaysWhatItLacks(t *testing.T) {
	files, _ := filepath.Glob("../../dashboards/grafana/*.json")
	if len(files) == 0 {
		t.Fatal("no dashboards")
	}
	for _, file := range files {
		var board struct {
			Templating json.RawMessage
			Panels     []struct {
				Title, Description string
				Targets            json.RawMessage
			}
		}
		text, err := os.ReadFile(file)
		if err != nil || json.Unmarshal(text, &board) != nil {
			t.Fatal(file, err)
		}
		if names := lacking(string(board.Templating)); len(names) > 0 {
			t.Errorf("the variables of %s read %v", file, names)
		}
		for _, p := range board.Panels {
			if names := lacking(string(p.Targets)); len(names) > 0 && !strings.Contains(p.Description, "lean profile") {
				t.Errorf("%s: %q reads %v", file, p.Title, names)
			}
		}
	}
}
