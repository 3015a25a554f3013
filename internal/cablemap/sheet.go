package cablemap

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	encodings "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/phrase"
)

// largestRow bounds a row, which an unclosed quote would otherwise extend to the end of the file.
const largestRow = 64 << 10

// sheet is one kind of CSV file.
type sheet struct {
	what string
	// names has each column's name, and then what sites also call it. The first few columns are required.
	names    [][]string
	required column
	// example is a header to start a file with.
	example string
}

// record is one row, with its cells in the order of its sheet's columns.
type record struct {
	cells  []string
	line   int
	header *header
	// width counts the cells that the row has in the file.
	width int
}

// read gives each row to take, whose error ends it. An error in the file's content is a [*config.LineError].
func (s *sheet) read(path string, file io.Reader, take func(record) error) error {
	text := bufio.NewReaderSize(transform.NewReader(file, encodings.BOMOverride(transform.Nop)), largestRow)
	start, err := text.Peek(largestRow)
	if err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("reading the %s %s: %w", s.what, path, err)
	}
	head, err := s.findHeader(start)
	if err != nil {
		return &config.LineError{File: path, Line: head.line, Err: err}
	}
	_, _ = text.Discard(head.end) // those bytes are in the buffer

	// The reader may hold the start of the next row, so a row has room for twice its bound.
	bounded := &io.LimitedReader{R: text}
	records := csv.NewReader(bounded)
	records.Comma, records.FieldsPerRecord, records.ReuseRecord = head.comma, -1, true
	r := record{cells: make([]string, len(s.names)), header: &head}
	for {
		bounded.N = 2 * largestRow
		cells, err := records.Read()
		syntax, malformed := errors.AsType[*csv.ParseError](err)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case malformed:
			return &config.LineError{File: path, Line: head.lastLine + syntax.StartLine,
				Err: errors.New(`a quote is out of place or not closed: put a cell that has one in quotes, and double its own, as in "19"" rack"`)}
		case err != nil:
			return fmt.Errorf("reading the %s %s: %w", s.what, path, err)
		}
		line, _ := records.FieldPos(0)
		r.line = head.lastLine + line
		r.fill(cells)
		if bounded.N == 0 {
			err = fmt.Errorf("the row is over the limit of %d bytes", largestRow)
		} else {
			err = take(r)
		}
		if err != nil {
			return &config.LineError{File: path, Line: r.line, Err: err}
		}
	}
}

func (r *record) fill(cells []string) {
	clear(r.cells)
	r.width = len(cells)
	for c, at := range r.header.at {
		if at >= 0 && at < len(cells) {
			r.cells[c] = strings.TrimFunc(cells[at], func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) })
		}
	}
}

// reaches reports whether the row is long enough to have a column.
func (r *record) reaches(c column) bool { return r.width > r.header.at[c] }

// needs names the required columns.
func (s *sheet) needs() string {
	var names []string
	for _, spellings := range s.names[:s.required] {
		names = append(names, spellings[0])
	}
	return phrase.Some(names)
}
