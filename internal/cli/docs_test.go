package cli_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/internal/cli"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const docs = "../../docs/"

const optionsIntro = `<!-- Generated from probe/spec. Rewrite it with: go test ./internal/cli -run TestOptionsPage -update -->
# Options

An option has one name: as a key of a module or of ~defaults~, and as a parameter of ~/probe~. As a flag of
~fabric_exporter probe~ it has dashes for underscores, and the letter is perftest's. A switch is turned off with ~--no-NAME~.

A default follows what the adapter can do. A value that you set is honoured or refused, and so is an option that does not
apply to the test. Only ~defaults~ may hold options that some probes do not take.

| Kind of value | Write |
|---|---|
| size | ~65536~, ~64k~ or ~64KiB~ |
| time | ~10us~, ~100ms~, ~5s~. After ~-D~ or ~--duration~, a bare number is seconds |
| rate | ~385Gbit/s~, ~48GB/s~, or ~90%~ of the link. In a URL, ~%~ is ~%25~ |

## Tests and transports

`

// TestOptionsPage is the generator of docs/options.md, and fails while that is stale.
func TestOptionsPage(t *testing.T) {
	var b strings.Builder
	b.WriteString(strings.ReplaceAll(optionsIntro, "~", "`"))
	b.WriteString("| Test | Default transport | Also over |\n|---|---|---|\n")
	for _, test := range spec.Tests() {
		var names []string
		for _, transport := range test.Transports() {
			names = append(names, "`"+string(transport)+"`")
		}
		fmt.Fprintf(&b, "| `%s` | %s | %s |\n", test, names[0], strings.Join(names[1:], ", "))
	}
	group := ""
	for _, o := range spec.Options() {
		if o.Group != group {
			group = o.Group
			fmt.Fprintf(&b, "\n## %s\n\n| Option | Meaning | Values | Default | Applies to |\n|---|---|---|---|---|\n", group)
		}
		name := "`" + o.Name + "`"
		if o.Short != 0 {
			name += fmt.Sprintf(" (`-%c`)", o.Short)
		}
		fmt.Fprintf(&b, "| %s | %s | %s | %s | %s |\n", name, o.Help, o.Accepts(), o.Default, o.AppliesTo())
	}
	golden(t, "../"+docs+"options.md", b.String())
}

func page(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(docs + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// TestExamples runs the pages' command lines against the fake, which sends nothing.
func TestExamples(t *testing.T) {
	example := regexp.MustCompile("(?m)(?:^|^\\$ |`)fabric_exporter probe ([^`\n#>]+)")
	for _, name := range []string{"migrating.md", "probe.md"} {
		lines := example.FindAllStringSubmatch(page(t, name), -1)
		if len(lines) < 5 {
			t.Errorf("%s has only %d examples", name, len(lines))
		}
		for _, line := range lines {
			agent := &fakeAgent{}
			if out := agent.run(t.Context(), t, strings.ReplaceAll(line[1], "'", "")); len(agent.requests) == 0 {
				t.Errorf("%s: %s: %s", name, line[0], out.stderr)
			}
		}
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

func TestWhatIsLeftOutIsListedAndRefused(t *testing.T) {
	table := cli.RefusalTable()
	if !strings.Contains(page(t, "migrating.md"), table) {
		t.Errorf("migrating.md must hold these rows:\n%s", table)
	}
	for _, flag := range regexp.MustCompile("`(-[^`]+)`").FindAllStringSubmatch(table, -1) {
		if out := (&fakeAgent{}).run(t.Context(), t, "b "+flag[1]); !strings.Contains(out.stderr, flag[1]) || !strings.Contains(out.stderr, "is left out: ") {
			t.Errorf("%s: got %+v", flag[1], out)
		}
	}
}
