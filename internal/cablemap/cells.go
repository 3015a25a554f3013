package cablemap

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const longestCell = 128

var (
	// A spreadsheet turns a port such as 1/17 into a date, and a long number into an exponent.
	date     = regexp.MustCompile(`(?i)^(\d+[-. ]+(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[-. ]+\d+|\d+[/.]\d+[/.]20\d\d|20\d\d-\d\d-\d\d)$`)
	exponent = regexp.MustCompile(`^\d[.,]\d+E\+\d+$`)
	// A program that writes a column with gaps gives whole numbers a fraction.
	whole = regexp.MustCompile(`^(\d+)[.,]0$`)
)

// repeats reports whether a row is the header again, as on each page of a printout.
func (s *sheet) repeats(cells []string, c column) bool {
	return slices.ContainsFunc(s.names[c], func(name string) bool { return plain(cells[c]) == plain(name) })
}

func (s *sheet) check(cells []string) error {
	for c, text := range cells {
		switch name := s.names[c][0]; {
		case text == "" && column(c) < s.required:
			return fmt.Errorf("the column %s is empty: fill it in on every row, and merge no cells", name)
		case !utf8.ValidString(text):
			return fmt.Errorf(`the %s %q is not UTF-8: save the file as "CSV UTF-8"`, name, text[:min(len(text), longestCell)])
		case len(text) > longestCell:
			return fmt.Errorf("the %s is over the limit of %d bytes", name, longestCell)
		case strings.ContainsFunc(text, unicode.IsControl):
			return fmt.Errorf("the %s %q has a line break or another control character: type it again", name, text)
		case name == "switch_port" && date.MatchString(text), exponent.MatchString(text):
			return fmt.Errorf("the spreadsheet has turned the %s into %q: format the column as text, and type it again", name, text)
		}
	}
	return nil
}
