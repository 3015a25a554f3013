package cablemap

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/printable"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Row is one cable.
type Row struct {
	File string
	Line int
	// Device is an RDMA device, an interface or a PCI address. Port is 0 where the row gives none.
	Device string
	Port   int
	fabric.DeclaredCable

	host string
}

// cableOf returns the zero Row for a record that holds no cable. With an error, only its host is set.
func cableOf(r record) (Row, error) {
	cell := r.cells
	// Empty rows, headings between racks, spare ports, and the header on each page.
	if cell[switchColumn]+cell[switchPortColumn] == "" && r.reaches(switchColumn) ||
		cell[hostColumn]+cell[deviceColumn] == "" || strings.Join(cell[deviceColumn:], "") == "" || cableSheet.repeats(cell, switchPortColumn) {
		return Row{}, nil
	}
	row := Row{host: cell[hostColumn]}
	if err := cableSheet.check(cell); err != nil {
		return row, err
	}
	device, port, _ := strings.Cut(cell[deviceColumn], "/")
	if port = whole.ReplaceAllString(cmp.Or(port, cell[portColumn]), "$1"); port != "" {
		n, err := strconv.Atoi(port)
		if err != nil || n < 1 {
			return row, fmt.Errorf("the port %q is not a number from 1 up: give the adapter's port, such as the 1 in mlx5_0/1", port)
		}
		row.Port = n
	}
	row.Device = printable.Text(device)
	row.DeclaredCable = fabric.DeclaredCable{
		Switch:     printable.Text(cell[switchColumn]),
		SwitchPort: printable.Text(whole.ReplaceAllString(cell[switchPortColumn], "$1")),
		Cable:      printable.Text(whole.ReplaceAllString(cell[cableColumn], "$1")),
	}
	return row, nil
}

// Port is a port of this host, with the other names that a map may have for it.
type Port struct {
	spec.PortID
	PCIAddress string
	Netdevs    []string
	// Cables is how many it can have, which is several for a bond.
	Cables int
}

func (r Row) names(p Port) bool {
	is := func(name string) bool { return name != "" && strings.EqualFold(name, r.Device) }
	if slices.ContainsFunc(p.Netdevs, is) {
		return true
	}
	return (is(p.Device) || is(p.PCIAddress) || is(strings.TrimPrefix(p.PCIAddress, "0000:"))) && cmp.Or(r.Port, 1) == p.Number
}

// Match gives each port its cables, and returns the rows that name no port. A port with more rows than it
// can have cables gets none, and the error says so.
func (m Map) Match(ports []Port) (cables map[spec.PortID][]fabric.DeclaredCable, unmatched []Row, err error) {
	cables = map[spec.PortID][]fabric.DeclaredCable{}
	for _, p := range ports {
		var first Row
		for _, row := range m {
			if !row.names(p) || slices.Contains(cables[p.PortID], row.DeclaredCable) {
				continue
			}
			if len(cables[p.PortID]) == max(p.Cables, 1) {
				delete(cables, p.PortID)
				err = errors.Join(err, &config.LineError{File: row.File, Line: row.Line,
					Err: fmt.Errorf("%s already has a cable, in %s:%d", p.PortID, first.File, first.Line)})
				break
			}
			first, cables[p.PortID] = cmp.Or(first, row), append(cables[p.PortID], row.DeclaredCable)
		}
	}
	for _, row := range m {
		if !slices.ContainsFunc(ports, row.names) {
			unmatched = append(unmatched, row)
		}
	}
	return cables, unmatched, err
}
