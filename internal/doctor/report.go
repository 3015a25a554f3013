package doctor

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/fabric-exporter/fabric_exporter/internal/printable"
)

// Level is how much a finding matters.
type Level string

// The levels. Only Fix counts towards the exit code.
const (
	OK   Level = "ok"
	Note Level = "note" // worth knowing, or amiss in something that this host does not use
	Fix  Level = "fix"
)

// Finding is the outcome of one check.
type Finding struct {
	Level   Level  `json:"level"`
	Check   string `json:"check"`
	Subject string `json:"subject,omitempty"` // a device, port, interface, file or peer
	Text    string `json:"text"`
	// Fix is the command or setting that mends it. Each finding of the level Fix has one.
	Fix string `json:"fix,omitempty"`
}

// Report is all that was found.
type Report struct {
	Host     string    `json:"host"`
	Version  string    `json:"version"`
	Findings []Finding `json:"findings"`
}

// ToFix counts the findings of the level Fix.
func (r Report) ToFix() (n int) {
	for _, f := range r.Findings {
		if f.Level == Fix {
			n++
		}
	}
	return n
}

// WriteJSON writes one object on one line.
func (r Report) WriteJSON(w io.Writer) error {
	return json.NewEncoder(w).Encode(struct {
		Report
		ToFix int `json:"to_fix"`
	}{r, r.ToFix()})
}

// WriteText writes a table whose lines are folded at width. Findings in a row that share a fix have it once.
func (r Report) WriteText(w io.Writer, width int) error {
	const indent = len("note  subnet_manager  ")
	var out strings.Builder
	line := func(head, text string) {
		for _, part := range fold(printable.Lines(text), max(width-indent, 40)) {
			fmt.Fprintf(&out, "%-*s%s\n", indent, head, part)
			head = ""
		}
	}
	for i, f := range r.Findings {
		level := string(f.Level)
		if f.Level == Fix {
			level = "FIX"
		}
		line(fmt.Sprintf("%-6s%s", level, f.Check), f.Text)
		if repeated := i+1 < len(r.Findings) && r.Findings[i+1].Fix == f.Fix; f.Fix != "" && !repeated {
			line("", "-> "+f.Fix)
		}
	}
	if n := r.ToFix(); n == 0 {
		fmt.Fprintf(&out, "\nNothing to fix on %s.\n", printable.Text(r.Host))
	} else {
		fmt.Fprintf(&out, "\n%s to fix on %s.\n", count(n, "thing"), printable.Text(r.Host))
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// fold breaks text between words. It keeps what is in backquotes on one line, so that a command can be copied.
func fold(text string, width int) (lines []string) {
	var words []string
	paired := strings.Count(text, "`")%2 == 0 // the dynamic loader closes its quotes differently
	for _, word := range strings.Fields(text) {
		if last := len(words) - 1; paired && last >= 0 && strings.Count(words[last], "`")%2 == 1 {
			words[last] += " " + word
		} else {
			words = append(words, word)
		}
	}
	for _, word := range words {
		if last := len(lines) - 1; last >= 0 && utf8.RuneCountInString(lines[last]+word) < width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
