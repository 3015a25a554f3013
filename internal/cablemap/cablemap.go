// Package cablemap reads a site's map of its cables, and the names of its routers: CSV files, as a spreadsheet saves them.
package cablemap

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
)

// mostRows bounds what is kept for one host.
const mostRows = 1024

const (
	hostColumn column = iota
	deviceColumn
	switchColumn
	switchPortColumn
	portColumn
	cableColumn
)

var cableSheet = sheet{
	what: "cable map", required: portColumn, example: "host,device,switch,switch_port,cable",
	names: [][]string{
		hostColumn:       {"host", "hostname", "node", "server"},
		deviceColumn:     {"device", "interface", "hca", "nic"},
		switchColumn:     {"switch", "switch_name"},
		switchPortColumn: {"switch_port"},
		portColumn:       {"port"},
		cableColumn:      {"cable", "cable_id", "cable_label"},
	},
}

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
	err = cableSheet.read(path, file, func(r record) error {
		row, err := cableOf(r)
		row.File, row.Line = path, r.line
		own := fabric.SameHost(row.host, host)
		switch {
		case err != nil && !own && !checkAll && row.host != "":
			return nil
		case err == nil && own && len(rows) == mostRows:
			return fmt.Errorf("%s has over %d rows", host, mostRows)
		case err == nil && own:
			rows = append(rows, row)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return rows, nil
}
