package cli_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/manual"
)

const docs = "../../docs/"

func page(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(docs + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// TestExamples runs the manual's command lines against the fake, which sends nothing. Those that
// need a file, a module or TLS are only parsed, by the test of cmd/fabric_exporter.
func TestExamples(t *testing.T) {
	needsMore, run := regexp.MustCompile(`--(config\.file|host\.name|module|tls|log\.)`), 0
	for _, c := range manual.Commands(manual.Pieces(t), "fabric_exporter") {
		line, isProbe := strings.CutPrefix(strings.Join(c.Args, " "), "probe ")
		if !isProbe || needsMore.MatchString(line) || c.Inline && line[0] == '-' {
			continue
		}
		agent := &fakeAgent{}
		if out := agent.run(t.Context(), t, line); len(agent.requests) == 0 {
			t.Errorf("%s: %s", c, out.stderr)
		}
		run++
	}
	if run < 25 {
		t.Errorf("only %d examples were found", run)
	}
}

func TestEveryReasonIsExplained(t *testing.T) {
	text := page(t, "probe.md")
	for _, reason := range spec.Reasons() {
		if !strings.Contains(text, "\n| `"+string(reason)+"` |") {
			t.Errorf("probe.md has no row for %s", reason)
		}
	}
}
