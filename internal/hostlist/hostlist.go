// Package hostlist expands Slurm's host ranges, such as gpu[001-064,70].
package hostlist

import (
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// MaxHosts is the most names that one text may stand for.
const MaxHosts = 100_000

// maxName is the longest name in DNS, with a port.
const maxName = 253 + len(":65535")

// Expand returns the names that text stands for, in its order. Commas or spaces part the items, an
// item may have several brackets, and [v6]:port is no range. Nothing is expanded until all of text
// is known to be valid and within [MaxHosts].
func Expand(text string) ([]string, error) {
	total := 0
	for item := range Items(text) {
		p, err := parse(item)
		if err != nil {
			return nil, fmt.Errorf("%.80q: %w", item, err)
		}
		if total += p.count(); total > MaxHosts {
			return nil, fmt.Errorf("%.80q stands for more than the limit of %d hosts", text, MaxHosts)
		}
	}
	if total == 0 {
		return nil, errors.New("no host is named")
	}
	names := make([]string, 0, total)
	for item := range Items(text) {
		p, _ := parse(item) // again, because all patterns together could take far more memory than their names
		names = p.expand(names, "")
	}
	return names, nil
}

// Targets expands text and reads each name as a target.
func Targets(text string) ([]spec.Target, error) {
	names, err := Expand(text)
	if err != nil {
		return nil, err
	}
	targets := make([]spec.Target, len(names))
	for i, name := range names {
		if targets[i], err = spec.ParseTarget(name); err != nil {
			return nil, err
		}
	}
	return targets, nil
}

// Arguments reads the targets of a command line, each once.
func Arguments(args []string) ([]spec.Target, error) {
	var targets []spec.Target
	seen := map[spec.Target]bool{}
	for _, arg := range args {
		named, err := Targets(arg)
		if err != nil {
			return nil, err
		}
		for _, target := range named {
			if !seen[target] {
				seen[target], targets = true, append(targets, target)
			}
		}
	}
	return targets, nil
}

// Items yields the hosts and ranges of text, which commas or spaces part.
func Items(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		start, inside := 0, false
		for i, r := range text {
			switch {
			case r == '[' || r == ']':
				inside = r == '['
			case !inside && (r == ',' || unicode.IsSpace(r)):
				if i > start && !yield(text[start:i]) {
					return
				}
				start = i + utf8.RuneLen(r)
			}
		}
		if start < len(text) {
			yield(text[start:])
		}
	}
}

// pattern is one item. Each part is some text, and the bracket that follows it, if any.
type pattern []part

type part struct {
	text  string
	spans []span
}

// span is the numbers from first to last, padded with zeros to width.
type span struct{ first, last, width int }

func parse(item string) (pattern, error) {
	var p pattern
	longest := 0
	for rest := item; rest != ""; {
		text, bracket, opened := strings.Cut(rest, "[")
		inside, after, closed := strings.Cut(bracket, "]")
		if strings.Contains(text, "]") || opened != closed || strings.Contains(inside, "[") {
			return nil, errors.New("its brackets do not pair up: write a range as gpu[001-064]")
		}
		next := part{text: text}
		switch {
		case !opened:
		case len(p) == 0 && text == "" && strings.Count(inside, ":") >= 2:
			next.text = "[" + inside + "]"
		default:
			digits := 0
			for field := range strings.SplitSeq(inside, ",") {
				s, err := parseSpan(field)
				if err != nil {
					return nil, err
				}
				if len(next.spans) > MaxHosts {
					break // and it is refused for its count
				}
				next.spans = append(next.spans, s)
				digits = max(digits, s.width, len(strconv.Itoa(s.last)))
			}
			longest += digits
		}
		if longest += len(next.text); longest > maxName {
			return nil, fmt.Errorf("a name may have at most %d characters", maxName)
		}
		p, rest = append(p, next), after
	}
	return p, nil
}

func parseSpan(field string) (span, error) {
	low, high, isRange := strings.Cut(field, "-")
	if !isRange {
		high = low
	}
	low, high = strings.TrimSpace(low), strings.TrimSpace(high)
	first, errLow := strconv.ParseUint(low, 10, 30)
	last, errHigh := strconv.ParseUint(high, 10, 30)
	switch {
	case errLow != nil || errHigh != nil:
		return span{}, fmt.Errorf("%.40q is neither a number nor a range such as 001-064", field)
	case first > last:
		return span{}, fmt.Errorf("the range %.40s runs backwards", field)
	case len(high) > len(low) && high[0] == '0':
		return span{}, fmt.Errorf("the ends of %.40s are padded differently: write both with as many digits as the names have", field)
	}
	return span{int(first), int(last), len(low)}, nil
}

// count stops just over MaxHosts, so that it cannot overflow.
func (p pattern) count() int {
	total := int64(1)
	for _, part := range p {
		numbers := 0
		for _, s := range part.spans {
			numbers = min(numbers+s.last-s.first+1, MaxHosts+1)
		}
		total = min(total*int64(max(numbers, 1)), MaxHosts+1)
	}
	return int(total)
}

func (p pattern) expand(names []string, prefix string) []string {
	if len(p) == 0 {
		return append(names, prefix)
	}
	prefix += p[0].text
	if p[0].spans == nil {
		return p[1:].expand(names, prefix)
	}
	for _, s := range p[0].spans {
		for n := s.first; n <= s.last; n++ {
			names = p[1:].expand(names, fmt.Sprintf("%s%0*d", prefix, s.width, n))
		}
	}
	return names
}
