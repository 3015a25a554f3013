// Package contract holds the product to what it has promised its users.
//
// contract.txt lists every name that they can depend on. Tests derive the same list from the code: those
// of cmd/fabric_exporter the command line, and those here the rest. They also write the manual's reference
// pages. testdata holds what the first release read and sent, which every later one must accept.
package contract

//go:generate go test -count=1 ../../cmd/fabric_exporter . -run Contract|Reference -update

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/test/product"
)

// Generate is the command that updates the contract and the reference pages.
const Generate = "go generate ./test/contract"

const (
	file   = "test/contract/contract.txt"
	header = `# What users of fabric_exporter can depend on, one promise to a line, derived from the code.
# "` + Generate + `" adds lines. It never takes one away: that is done by hand, and breaks a promise.
`
)

var update = flag.Bool("update", false, "add to the contract, rewrite the reference pages, and record fixtures that are missing")

// Updating reports whether the tests were asked to write.
func Updating() bool { return *update }

// Kind is the first word of a line.
type Kind string

// The kinds.
const (
	Command   Kind = "command"
	Flag      Kind = "flag"
	Exit      Kind = "exit"
	Config    Kind = "config"
	Default   Kind = "default"
	Route     Kind = "route"
	Parameter Kind = "parameter"
	Test      Kind = "test"
	Reason    Kind = "reason"
	Metric    Kind = "metric"
	Record    Kind = "record"
	Alert     Kind = "alert"
	JSON      Kind = "json"
	Go        Kind = "go"
)

type section struct {
	kind  Kind
	users string // who depends on its lines
}

var sections = []section{
	{Command, "scripts and service units"},
	{Flag, "scripts and service units"},
	{Exit, "scripts and health checks"},
	{Config, "configuration files"},
	{Default, "every configuration that leaves the key out, and older peers, who send no option that has its default"},
	{Route, "scrape jobs, health checks and older peers"},
	{Parameter, "scrape jobs"},
	{Test, "modules, scripts and scrape jobs"},
	{Reason, "alerts, scripts and older peers"},
	{Metric, "dashboards, alerts and stored series"},
	{Record, "dashboards, alerts and stored series"},
	{Alert, "Alertmanager's routes and silences"},
	{JSON, "scripts and older peers"},
	{Go, "programs that import this module"},
}

// Path returns where a file of the repository is.
func Path(t testing.TB, name string) string {
	t.Helper()
	root, err := product.Root()
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(root, name)
}

// Lines returns the promises of one kind, without its word.
func Lines(t testing.TB, kind Kind) []string {
	t.Helper()
	promised, err := read(Path(t, file))
	if err != nil {
		t.Fatal(err)
	}
	return promised[kind]
}

// Check fails the test unless the contract's lines of one kind are those that were derived from the code.
func Check(t testing.TB, kind Kind, derived []string) {
	t.Helper()
	if t.Failed() {
		t.FailNow() // what was derived is not whole
	}
	if err := check(Path(t, file), kind, derived, *update); err != nil {
		t.Error(err)
	}
}

func check(path string, kind Kind, derived []string, update bool) error {
	if len(derived) == 0 {
		return fmt.Errorf("no %s was found in the code", kind)
	}
	// The tests of two packages may run side by side.
	lock, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return err
	}
	promised, err := read(path)
	if err != nil {
		return err
	}
	gone, added := missing(promised[kind], derived), missing(derived, promised[kind])
	var broken, unlisted error
	if len(gone) > 0 {
		users := sections[slices.IndexFunc(sections, func(s section) bool { return s.kind == kind })].users
		broken = fmt.Errorf("a promise is broken. The code no longer has these, or has changed them:\n%s"+
			"An upgrade must not break what depends on them: %s. Keep the old form working beside the new.\n"+
			"Only for a new major version, delete the lines from %s by hand", listed(kind, gone), users, file)
	}
	switch {
	case len(added) > 0 && update:
		promised[kind] = append(promised[kind], added...)
		unlisted = write(path, promised)
	case len(added) > 0:
		unlisted = fmt.Errorf("these are new, and every later release will have to keep them:\n%sIf that is meant, run: %s", listed(kind, added), Generate)
	}
	return errors.Join(broken, unlisted)
}

// missing returns the lines that other lacks, sorted and each once.
func missing(lines, other []string) []string {
	lines = slices.Compact(slices.Sorted(slices.Values(lines)))
	return slices.DeleteFunc(lines, func(line string) bool { return slices.Contains(other, line) })
}

func listed(kind Kind, lines []string) string {
	var text strings.Builder
	for _, line := range lines {
		fmt.Fprintf(&text, "%s %s\n", kind, line)
	}
	return text.String()
}

func read(path string) (map[Kind][]string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	promised := map[Kind][]string{}
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		kind, rest, _ := strings.Cut(line, " ")
		if !slices.ContainsFunc(sections, func(s section) bool { return s.kind == Kind(kind) }) {
			return nil, fmt.Errorf("%s: no test holds the code to the line %q", path, line)
		}
		promised[Kind(kind)] = append(promised[Kind(kind)], rest)
	}
	return promised, nil
}

func write(path string, promised map[Kind][]string) error {
	text := header
	for _, s := range sections {
		if lines := promised[s.kind]; len(lines) > 0 {
			text += "\n" + listed(s.kind, slices.Sorted(slices.Values(lines)))
		}
	}
	return os.WriteFile(path, []byte(text), 0o644)
}

// Reference fails the test unless a page under docs/ is text, below a line that says how it is made.
func Reference(t testing.TB, page, text string) {
	t.Helper()
	if t.Failed() {
		t.FailNow()
	}
	path := Path(t, filepath.Join("docs", page))
	text = "<!-- Generated from the code. Rewrite it with: " + Generate + " -->\n" + text
	if *update {
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	written, err := os.ReadFile(path)
	if diff := cmp.Diff(string(written), text); err != nil || diff != "" {
		t.Error(errors.Join(err, fmt.Errorf("docs/%s is stale. Run: %s\n%s", page, Generate, diff)))
	}
}

// Row returns a row of a table in Markdown.
func Row(cells ...string) string {
	escape := strings.NewReplacer("|", `\|`, "\n", " ")
	row := "|"
	for _, cell := range cells {
		row += " " + escape.Replace(cell) + " |"
	}
	return row + "\n"
}
