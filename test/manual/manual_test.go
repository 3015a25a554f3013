package manual_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/contract"
	"github.com/fabric-exporter/fabric_exporter/test/manual"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// found fails a test that saw so few examples that it must have overlooked some.
func found(t *testing.T, n, least int) {
	t.Helper()
	if t.Logf("%d examples", n); n < least {
		t.Errorf("only %d examples were found", n)
	}
}

func TestCommandsAreReadAsAShellWould(t *testing.T) {
	page := "Run `x a \\| y` or `y x`.\n```sh\nh$ sudo ./x 'g[1-2]' \\\n  b > f; x c # x d\nx [P] [--k V]... [::1]:2 2>&1\n```\n```yaml\nx e\n```\n"
	got := fmt.Sprint(manual.Commands(manual.Split("p", page), "x"))
	if want := "[p:1: a p:2: g[1-2] b p:2: c p:2: P --k V [::1]:2]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

var (
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`^#+ +(.*)`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchors lists those that GitHub gives a page's headings.
func anchors(page string) (all []string) {
	seen := map[string]int{}
	for _, p := range manual.Split("", page) {
		if title := heading.FindStringSubmatch(p.Text); title != nil && p.Form == manual.Prose {
			anchor := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(link.ReplaceAllString(title[1], "")), ""), " ", "-")
			all = append(all, strings.TrimSuffix(fmt.Sprint(anchor, "-", seen[anchor]), "-0"))
			seen[anchor]++
		}
	}
	return all
}

func TestLinksLeadSomewhere(t *testing.T) {
	n, unlinked := 0, map[string]bool{}
	pieces := manual.Pieces(t)
	for _, p := range pieces {
		unlinked[p.Page] = p.Page != "README.md"
	}
	for _, p := range pieces {
		for _, to := range link.FindAllStringSubmatch(p.Text, -1) {
			if p.Form != manual.Prose || strings.Contains(to[1], ":") {
				continue
			}
			n++
			name, anchor, _ := strings.Cut(to[1], "#")
			path := p.Page
			if name != "" {
				path = filepath.Join(filepath.Dir(p.Page), name)
				unlinked[path] = false
			}
			if _, err := os.Stat(contract.Path(t, path)); err != nil {
				t.Errorf("%s: there is no %s", p, path)
			} else if text, _ := os.ReadFile(contract.Path(t, path)); anchor != "" && !slices.Contains(anchors(string(text)), anchor) {
				t.Errorf("%s: %s has no heading #%s", p, path, anchor)
			}
		}
	}
	for page, lost := range unlinked {
		if lost {
			t.Errorf("no page links to %s", page)
		}
	}
	found(t, n, 50)
}

func TestMakeHasTheTargetsAndVariables(t *testing.T) {
	paths, err := filepath.Glob(contract.Path(t, "*/*.mk"))
	must(t, err)
	var makefiles string
	for _, path := range append(paths, contract.Path(t, "Makefile")) {
		text, err := os.ReadFile(path)
		must(t, err)
		makefiles += string(text)
	}
	var targets []string
	for _, rule := range regexp.MustCompile(`(?m)^(\w[\w% -]*):(?:[^=]|$)`).FindAllStringSubmatch(makefiles, -1) {
		targets = append(targets, strings.Fields(strings.ReplaceAll(rule[1], "%", ".+"))...)
	}
	target := regexp.MustCompile("^(-.*|" + strings.Join(targets, "|") + ")$")
	commands := manual.Commands(manual.Pieces(t), "make")
	for _, c := range commands {
		for _, arg := range c.Args {
			if variable, _, set := strings.Cut(arg, "="); set && !regexp.MustCompile(`\b`+variable+`\b`).MatchString(makefiles) || !set && !target.MatchString(arg) {
				t.Errorf("%s: make does not know %s", c, arg)
			}
		}
	}
	found(t, len(commands), 15)
}

func TestGoCommandsNamePackagesThatExist(t *testing.T) {
	commands := manual.Commands(manual.Pieces(t), "go")
	for _, c := range commands {
		for _, arg := range c.Args {
			if _, err := os.Stat(contract.Path(t, strings.TrimSuffix(arg, "..."))); strings.HasPrefix(arg, "./") && err != nil {
				t.Errorf("%s: %v", c, err)
			}
		}
	}
	found(t, len(commands), 5)
}
