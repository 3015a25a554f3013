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

const (
	hostColumn column = iota
	deviceColumn
	switchColumn
	switchPortColumn
	portColumn
	cableColumn
	columns
)

// The columns before portColumn are required.
const required = portColumn

// names has each column's name, and then what sites also call it.
var names = [columns][]string{
	hostColumn:       {"host", "hostname", "node", "server"},
	deviceColumn:     {"device", "interface", "hca", "nic"},
	switchColumn:     {"switch", "switch_name"},
	switchPortColumn: {"switch_port"},
	portColumn:       {"port"},
	cableColumn:      {"cable", "cable_id", "cable_label"},
}

// header says where the columns are.
type header struct {
	comma rune
	at    [columns]int // -1 for one that is absent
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
func (h *header) place(cells []string) (missing []string) {
	for c := range columns {
		h.at[c] = -1
		for _, name := range names[c] {
			if h.at[c] < 0 {
				h.at[c] = slices.IndexFunc(cells, func(cell string) bool { return plain(cell) == plain(name) })
			}
		}
		if h.at[c] < 0 && c < required {
			missing = append(missing, names[c][0])
		}
	}
	return missing
}

// findHeader takes the first row that has the required columns, whichever separator it uses. What stands above it is a title.
// With an error, line is that of the row which came closest.
func findHeader(start []byte) (header, error) {
	closest, lacks := header{line: 1}, make([]string, required)
	for _, comma := range ",;\t" {
		records := csv.NewReader(bytes.NewReader(start))
		records.Comma, records.FieldsPerRecord, records.LazyQuotes = comma, -1, true
		for cells, err := records.Read(); err == nil; cells, err = records.Read() {
			h := header{comma: comma, end: int(records.InputOffset())}
			h.line, _ = records.FieldPos(0)
			h.lastLine = bytes.Count(start[:h.end], []byte("\n"))
			if missing := h.place(cells); len(missing) < len(lacks) {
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
	case len(lacks) == int(required):
		return closest, errors.New("no row names the columns: start with host,device,switch,switch_port,cable")
	}
	return closest, fmt.Errorf("the header lacks the column %s: it needs host, device, switch and switch_port", strings.Join(lacks, " and "))
}
