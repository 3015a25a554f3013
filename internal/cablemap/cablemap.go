// Package cablemap reads a site's map of its cables: a CSV file, as a spreadsheet saves it.
package cablemap

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
)

const (
	// largestRow bounds a row, which an unclosed quote would otherwise extend to the end of the file.
	largestRow = 64 << 10
	// mostRows bounds what is kept for one host.
	mostRows = 1024
)

// Map is the rows of one host.
type Map []Row

// Read returns a host's rows from some files. One file serves a whole site, so the rows of other hosts are not kept.
// A mistake in one of those is an error only if checkAll is set. An error in a file's content is a [*config.LineError].
func Read(paths []string, host string, checkAll bool) (Map, error) {
	var rows Map
	for _, path := range paths {
		f, err := os.Open(path)
		if err != nil {
			return nil, fmt.Errorf("reading the cable map: %w", err)
		}
		found, err := parse(path, f, host, checkAll)
		f.Close()
		if err != nil {
			return nil, err
		}
		rows = append(rows, found...)
	}
	// Hosts of two domains may share their first name.
	other := func(r Row) bool { return !strings.EqualFold(r.host, host) }
	if exact := slices.DeleteFunc(slices.Clone(rows), other); len(exact) > 0 {
		return exact, nil
	}
	return rows, nil
}

func parse(path string, file io.Reader, host string, checkAll bool) (rows Map, err error) {
	text := bufio.NewReaderSize(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), largestRow)
	start, err := text.Peek(largestRow)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("reading the cable map %s: %w", path, err)
	}
	head, err := findHeader(start)
	if err != nil {
		return nil, &config.LineError{File: path, Line: head.line, Err: err}
	}
	_, _ = text.Discard(head.end) // those bytes are in the buffer

	// The reader may hold the start of the next row, so a row has room for twice its bound.
	bounded := &io.LimitedReader{R: text}
	records := csv.NewReader(bounded)
	records.Comma, records.FieldsPerRecord, records.ReuseRecord = head.comma, -1, true
	for {
		bounded.N = 2 * largestRow
		cells, err := records.Read()
		syntax, malformed := errors.AsType[*csv.ParseError](err)
		switch {
		case errors.Is(err, io.EOF):
			return rows, nil
		case malformed:
			return nil, &config.LineError{File: path, Line: head.lastLine + syntax.StartLine,
				Err: errors.New(`a quote is out of place or not closed: put a cell that has one in quotes, and double its own, as in "19"" rack"`)}
		case err != nil:
			return nil, fmt.Errorf("reading the cable map %s: %w", path, err)
		}
		line, _ := records.FieldPos(0)
		row, err := head.row(cells)
		row.File, row.Line = path, head.lastLine+line
		own := fabric.SameHost(row.host, host)
		switch {
		case bounded.N == 0:
			err = fmt.Errorf("the row is over the limit of %d bytes", largestRow)
		case err != nil && !own && !checkAll && row.host != "":
			continue
		case err == nil && own && len(rows) == mostRows:
			err = fmt.Errorf("%s has over %d rows", host, mostRows)
		case err == nil && own:
			rows = append(rows, row)
		}
		if err != nil {
			return nil, &config.LineError{File: path, Line: row.Line, Err: err}
		}
	}
}
