package config

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"

	"github.com/fabric-exporter/fabric_exporter/internal/printable"
)

var (
	syntaxLine = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	// For these the library counts lines from 0, and names the one where the enclosing list or mapping starts.
	parserProblem = regexp.MustCompile(`^did not find expected (','|'-'|<|key|node)`)
)

// slips are common causes of syntax errors, which the library's messages do not name.
var slips = []struct {
	pattern *regexp.Regexp
	fix     string
}{
	{regexp.MustCompile(`(?m)^[^#"'\n]*(?:\[[^\]"'#\n]*\[[0-9a-fA-F:]|[-:] +\[[0-9a-fA-F:]+\]:)`), `Put quotes around a range or an IPv6 address, as in ["gpu[001-064]"]`},
	{regexp.MustCompile(`(?m)^ *\t *[^\s#]`), "Indent with spaces, not tabs"},
	{regexp.MustCompile(`(?m)^[^#"'\n]*\x{a0}`), "The line has a no-break space, as text from a web page may: type a plain one"},
	{regexp.MustCompile("(?m)^```"), "Remove the Markdown fence"},
}

// LineError is a mistake in a file, as against a failure to read it.
type LineError struct {
	File string
	Line int
	Err  error
}

// Error may quote the file, so it replaces control characters.
func (e *LineError) Error() string {
	return printable.Text(fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err))
}

func (e *LineError) Unwrap() error { return e.Err }

// YAMLValues counts the signs that can start a value or a comment, without decoding. Decoding takes 160 to 320 bytes for each.
func YAMLValues(text []byte) (count int) {
	for i, c := range text {
		switch spaced := i+1 == len(text) || text[i+1] <= ' '; c {
		case ',', '[', '{', '?', '#':
			count++
		case '-':
			if spaced {
				count++
			}
		case ':':
			if spaced || i > 0 && bytes.ContainsAny(text[i-1:i], "\"', \n") {
				count++
			}
		}
	}
	return count
}

// SyntaxErrorIn gives an error of the YAML decoder its file and line and, for common slips, the fix.
// data is the part of the file from firstLine on, and shift what must be added to the decoder's lines.
func SyntaxErrorIn(file string, data []byte, firstLine, shift int, err error) error {
	line, cause, where := firstLine, err.Error(), ""
	if m := syntaxLine.FindStringSubmatch(cause); m != nil {
		cause = cause[len(m[0]):]
		n, _ := strconv.Atoi(m[1]) // 0 where no line is given
		if parserProblem.MatchString(cause) {
			n, where = n+1, " on this line or below it"
		}
		line = max(n+shift, firstLine)
	}
	for _, slip := range slips {
		if at := slip.pattern.FindIndex(data); at != nil {
			line, where = firstLine+bytes.Count(data[:at[0]], []byte("\n")), ". "+slip.fix
			break
		}
	}
	return &LineError{file, line, fmt.Errorf("not valid YAML: %s%s", cause, where)}
}
