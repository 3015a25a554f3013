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
	unquotedRange = regexp.MustCompile(`(?m)^[^#"'\n]*(?:\[[^\]"'#\n]*\[[0-9a-fA-F:]|[-:] +\[[0-9a-fA-F:]+\]:)`)
	tabIndent     = regexp.MustCompile(`(?m)^ *\t *[^\s#]`)
)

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
	lineOf := func(offset int) int { return 1 + bytes.Count(data[:offset], []byte("\n")) }
	if at := unquotedRange.FindIndex(data); at != nil {
		line, where = lineOf(at[0]), `. Put quotes around a range or an IPv6 address, as in ["gpu[001-064]"]`
	} else if at := tabIndent.FindIndex(data); at != nil {
		line, where = lineOf(at[0]), ". Indent with spaces, not tabs"
	}
	return fmt.Errorf("%s:%d: not valid YAML: %s%s", file, line, cause, where)
}
