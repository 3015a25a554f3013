package config

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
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

// SyntaxError gives an error of the YAML decoder its file and line and, for common slips, the fix.
func SyntaxError(file string, data []byte, err error) error {
	line, cause, where := 1, err.Error(), ""
	if m := syntaxLine.FindStringSubmatch(cause); m != nil {
		cause = cause[len(m[0]):]
		n, _ := strconv.Atoi(m[1]) // 0 where no line is given
		if parserProblem.MatchString(cause) {
			n, where = n+1, " on this line or below it"
		}
		line = max(n, 1)
	}
	for _, slip := range slips {
		if at := slip.pattern.FindIndex(data); at != nil {
			line, where = 1+bytes.Count(data[:at[0]], []byte("\n")), ". "+slip.fix
			break
		}
	}
	return fmt.Errorf("%s:%d: not valid YAML: %s%s", file, line, cause, where)
}
