package cablemap

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

type column int

// header says where the columns are.
type header struct {
	comma rune
	at    []int // -1 for one that is absent
	// line and lastLine are its own, and end is the offset at which the rows start.
	line, lastLine, end int
}

// plain makes "Switch Port", "switch-port" and "SwitchPort" alike.
func plain(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// place finds the columns in a row, and names the required ones that it lacks.
func (h *header) place(s *sheet, cells []string) (missing []string) {
	h.at = make([]int, len(s.names))
	for c := range column(len(s.names)) {
		h.at[c] = -1
		for _, name := range s.names[c] {
			if h.at[c] < 0 {
				h.at[c] = slices.IndexFunc(cells, func(cell string) bool { return plain(cell) == plain(name) })
			}
		}
		if h.at[c] < 0 && c < s.required {
			missing = append(missing, s.names[c][0])
		}
	}
	return missing
}

// findHeader takes the first row that has the required columns, whichever separator it uses. What stands above it is a title.
// With an error, line is that of the row which came closest.
func (s *sheet) findHeader(start []byte) (header, error) {
	closest, lacks := header{line: 1}, make([]string, s.required)
	for _, comma := range ",;\t" {
		records := csv.NewReader(bytes.NewReader(start))
		records.Comma, records.FieldsPerRecord, records.LazyQuotes = comma, -1, true
		for cells, err := records.Read(); err == nil; cells, err = records.Read() {
			h := header{comma: comma, end: int(records.InputOffset())}
			h.line, _ = records.FieldPos(0)
			h.lastLine = bytes.Count(start[:h.end], []byte("\n"))
			if missing := h.place(s, cells); len(missing) < len(lacks) {
				closest, lacks = h, missing
			}
		}
	}
	switch {
	case bytes.ContainsRune(start, '\r') && !bytes.ContainsRune(start, '\n'):
		return closest, errors.New(`its lines end as on the classic Mac OS: save it as "CSV UTF-8"`)
	case len(lacks) == 0:
		return closest, nil
	case bytes.ContainsRune(start, 0):
		return header{line: 1}, errors.New(`it is a workbook, or text in UTF-16 without a byte-order mark: save it as "CSV UTF-8"`)
	case len(lacks) == int(s.required):
		return closest, errors.New("no row names the columns: start with " + s.example)
	}
	return closest, fmt.Errorf("the header lacks the column %s: it needs %s", strings.Join(lacks, " and "), s.needs())
}
