package manual_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/contract"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/manual"
	"github.com/fabric-exporter/fabric_exporter/test/short"
)

// judge has promtool or amtool check a file. Neither calls an address in it.
func judge(t *testing.T, place manual.Piece, text string, command ...string) {
	t.Helper()
	short.Skip(t, short.NeedsProgram)
	path := rig.WriteFile(t, filepath.Join(t.TempDir(), "example.yml"), text)
	if output, err := exec.CommandContext(t.Context(), command[0], append(command[1:], path)...).CombinedOutput(); err != nil {
		t.Errorf("%s: %s: %v\n%s", place, command[0], err, output)
	}
}

// query matches what stands in a line of prose and is PromQL: a function of one of the product's series.
var query = regexp.MustCompile(`^[a-z_]+( (by|without) \([\w, ]*\) ?)?\(.*\b(fabric[_:]|probe_)`)

func TestQueriesParse(t *testing.T) {
	n := 0
	for _, p := range manual.Pieces(t) {
		if p.Form != "promql" && (p.Form != manual.Span || !query.MatchString(p.Text)) {
			continue
		}
		rules := "groups:\n- name: example\n  rules:\n"
		// A block's queries are apart by an empty line.
		for text := range strings.SplitSeq(strings.TrimSpace(p.Text), "\n\n") {
			quoted, err := json.Marshal(text)
			must(t, err)
			n++
			rules += fmt.Sprintf("  - {record: example%d, expr: %s}\n", n, quoted)
		}
		judge(t, p, rules, "promtool", "check", "rules")
	}
	found(t, n, 3)
}

// names returns the product's series and alerts. A metric has its labels, and the others nil.
func names(t *testing.T) map[string][]string {
	known := map[string][]string{}
	for _, line := range contract.Lines(t, contract.Metric) {
		words := strings.Fields(strings.TrimPrefix(line, "fleet "))
		name, labels := words[1], strings.Split(strings.Trim(words[3], "{}"), ",")
		labels = append(labels, "job", "instance")
		for suffix, more := range map[string]map[string]string{
			"summary":   {"": "quantile", "_sum": "", "_count": ""},
			"histogram": {"": "", "_bucket": "le", "_sum": "", "_count": ""},
		}[words[2]] {
			known[name+suffix] = append(slices.Clone(labels), more)
		}
		if known[name] == nil {
			known[name] = labels
		}
	}
	for _, name := range append(contract.Lines(t, contract.Record), contract.Lines(t, contract.Alert)...) {
		known[name] = nil
	}
	return known
}

var (
	// mention matches a name, what makes it stand for many, and its selector.
	mention = regexp.MustCompile(`(?:^|[^\w/.:-])((?:fabric_[a-z]+_|probe_[a-z])\w*|fabric:[\w:]+|Fabric[A-Z]\w*)([*…]|\.\w)?(?:\{([^}]*)\})?`)
	quoted  = regexp.MustCompile(`\\?"[^"]*"`)
	label   = regexp.MustCompile(`[a-z_]\w*`)
)

// checkNames returns how many it has checked.
func checkNames(t *testing.T, known map[string][]string, place, text string) int {
	t.Helper()
	mentions := mention.FindAllStringSubmatch(text, -1)
	for _, m := range mentions {
		name := m[1]
		if strings.HasPrefix(name, "fabric:internal:") { // not promised. The rules' own tests check that each is recorded
			continue
		}
		labels, exists := known[name]
		if prefix, _, placeholder := strings.Cut(name, "NAME"); placeholder || m[2] == "*" || m[2] == "…" || strings.HasSuffix(name, "_") {
			exists = slices.ContainsFunc(slices.Collect(maps.Keys(known)), func(other string) bool { return strings.HasPrefix(other, prefix) })
		}
		if !exists && !strings.HasPrefix(m[2], ".") {
			t.Errorf("%s: the contract has no %s", place, name)
		}
		for _, l := range label.FindAllString(quoted.ReplaceAllString(m[3], ""), -1) {
			discovered := strings.HasSuffix(name, "_info") && (strings.HasPrefix(l, "host_") || strings.HasPrefix(l, "peer_"))
			if labels != nil && !slices.Contains(labels, l) && !discovered && !strings.HasPrefix(name, "probe_") { // a job adds its own to those
				t.Errorf("%s: %s has no label %s", place, name, l)
			}
		}
	}
	return len(mentions)
}

// A misspelt name gives no error in Prometheus, only an empty result.
func TestSeriesAndAlertsExist(t *testing.T) {
	known, n := names(t), 0
	for _, p := range manual.Pieces(t) {
		if p.Form != manual.Prose {
			n += checkNames(t, known, p.String(), regexp.MustCompile(`job_name: \S+|job="[^"]*"`).ReplaceAllString(p.Text, ""))
		}
	}
	found(t, n, 150)
}

func TestShippedRulesAndDashboardsReadSeriesThatExist(t *testing.T) {
	paths, err := filepath.Glob(contract.Path(t, "dashboards/grafana/*.json"))
	must(t, err)
	known, n := names(t), 0
	for _, path := range append(paths, contract.Path(t, "dashboards/prometheus/rules.yml")) {
		text, err := os.ReadFile(path)
		must(t, err)
		n += checkNames(t, known, filepath.Base(path), string(text))
	}
	found(t, n, 150)
}
