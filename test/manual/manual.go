// Package manual reads the README and the pages under docs/, for the tests that check their examples.
package manual

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/product"
)

// Form is how a piece is marked: a block's language, or one of those below.
type Form string

// The forms that are no language.
const (
	Prose Form = "prose" // a line outside any block
	Span  Form = "span"  // what stands between backquotes in one
)

// Piece is a part of a page.
type Piece struct {
	Page string // from the repository's root
	Line int
	Form Form
	Text string
}

func (p Piece) String() string { return fmt.Sprintf("%s:%d", p.Page, p.Line) }

var span = regexp.MustCompile("`([^`]+)`")

// Pieces returns those of every page.
func Pieces(t testing.TB) (pieces []Piece) {
	t.Helper()
	root, err := product.Root()
	if err != nil {
		t.Fatal(err)
	}
	paths, _ := filepath.Glob(filepath.Join(root, "docs", "*.md")) // the pattern is valid
	for _, path := range append(paths, filepath.Join(root, "README.md")) {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		pieces = append(pieces, Split(strings.TrimPrefix(path, root+"/"), string(text))...)
	}
	return pieces
}

// Block returns the first code block that holds part, of a page under docs/.
func Block(t testing.TB, page, part string) string {
	t.Helper()
	for _, p := range Pieces(t) {
		if p.Page == "docs/"+page && p.Form != Prose && p.Form != Span && strings.Contains(p.Text, part) {
			return p.Text
		}
	}
	t.Fatalf("%s has no example with %q", page, part)
	return ""
}

// Split returns the pieces of one page.
func Split(page, text string) (pieces []Piece) {
	var block *Piece
	indent := ""
	for i, line := range strings.Split(text, "\n") {
		before, language, fence := strings.Cut(line, "```")
		switch fence = fence && strings.TrimSpace(before) == ""; {
		case fence && block == nil:
			block, indent = &Piece{page, i + 1, Form(language), ""}, before
		case fence:
			pieces, block = append(pieces, *block), nil
		case block != nil:
			block.Text += strings.TrimPrefix(line, indent) + "\n"
		default:
			pieces = append(pieces, Piece{page, i + 1, Prose, line})
			for _, found := range span.FindAllStringSubmatch(line, -1) {
				pieces = append(pieces, Piece{page, i + 1, Span, strings.ReplaceAll(found[1], `\|`, "|")})
			}
		}
	}
	return pieces
}

// Command is one use of a program in the manual.
type Command struct {
	Place  string
	Args   []string // without the program
	Inline bool     // it stands in a sentence
}

func (c Command) String() string { return c.Place + ": " + strings.Join(c.Args, " ") }

var (
	word = regexp.MustCompile(`#.*|\d?[<>]+|[;|&\n]|(?:'[^'\n]*'|"[^"\n]*"|[^\s;|&<>])+`)
	// lead is what may stand before a program: a prompt, a variable, or a program that runs another.
	lead = regexp.MustCompile(`^(\w*\$|\w:|\w+=.*|sudo|exec|time)$`)
	// optional is the bracket of a synopsis, as in [--json] or [--peer HOST]...
	optional = regexp.MustCompile(`^\[([-\w.]+)$|^\[?([-\w.]+)\](?:\.\.\.)?$`)
	unquote  = strings.NewReplacer(`'`, "", `"`, "")
)

// Commands returns every use of a program in the pieces of code.
func Commands(pieces []Piece, program string) (commands []Command) {
	for _, p := range pieces {
		if !slices.Contains([]Form{Span, "", "sh", "console", "text"}, p.Form) {
			continue
		}
		var words []string
		for _, w := range word.FindAllString(strings.NewReplacer("\\\n", " ", "\n     ", " ").Replace(p.Text)+"\n", -1) {
			if !strings.ContainsAny(w[:1], "#;|&\n") && !strings.HasSuffix(w, "<") && !strings.HasSuffix(w, ">") {
				if len(words) > 0 || !lead.MatchString(w) {
					words = append(words, unquote.Replace(optional.ReplaceAllString(w, "$1$2")))
				}
				continue
			}
			if len(words) > 0 && strings.TrimPrefix(words[0], "./") == program {
				commands = append(commands, Command{p.String(), words[1:], p.Form == Span})
			}
			words = nil
		}
	}
	return commands
}
