package cablemap

import (
	"fmt"
	"io"
	"net/netip"
	"os"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
	"github.com/fabric-exporter/fabric_exporter/internal/printable"
)

const (
	addressColumn column = iota
	routerColumn
	routerPortColumn
)

var routerSheet = sheet{
	what: "router names", required: routerPortColumn, example: "address,switch,switch_port",
	names: [][]string{
		addressColumn:    {"address", "ip", "ip_address"},
		routerColumn:     {"switch", "switch_name", "router", "device", "name"},
		routerPortColumn: {"switch_port", "port", "interface"},
	},
}

// mostRouterRows is more than the links of 10,000 hosts with 8 rails have ends.
const mostRouterRows = 1 << 20

// RouterPort is what an address belongs to. Port may be empty.
type RouterPort struct{ Switch, Port string }

// Routers has the name for each address, in the form in which a trace gives it.
type Routers map[string]RouterPort

// Read adds the rows of a file. An error in its content is a [*config.LineError].
func (r Routers) Read(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("reading the router names: %w", err)
	}
	defer f.Close()
	return r.parse(path, f)
}

func (r Routers) parse(path string, file io.Reader) error {
	return routerSheet.read(path, file, func(row record) error {
		cell := row.cells
		// Ports without an address, headings, and the header on each page.
		if cell[addressColumn] == "" || routerSheet.repeats(cell, addressColumn) ||
			(cell[routerColumn]+cell[routerPortColumn] == "" && !strings.ContainsAny(cell[addressColumn], ".:")) {
			return nil
		}
		if err := routerSheet.check(cell); err != nil {
			return err
		}
		written, _, _ := strings.Cut(cell[addressColumn], "/")
		address, err := netip.ParseAddr(written)
		if err != nil {
			return fmt.Errorf("%q is not an IP address", cell[addressColumn])
		}
		key := address.Unmap().WithZone("").String()
		named := RouterPort{printable.Text(cell[routerColumn]), printable.Text(whole.ReplaceAllString(cell[routerPortColumn], "$1"))}
		switch earlier, repeated := r[key]; {
		case repeated && earlier != named:
			return fmt.Errorf("the address %s already belongs to %s", key, strings.TrimSpace(earlier.Switch+" "+earlier.Port))
		case len(r) == mostRouterRows:
			return fmt.Errorf("there are over %d addresses", mostRouterRows)
		}
		r[key] = named
		return nil
	})
}

// PortFacing returns the port of a router that shares a /31 or /30 with another router's address, or "" where the files list none.
func (r Routers) PortFacing(router, far string) string {
	for _, near := range paths.OtherEnds(far) {
		if port, listed := r[near]; listed {
			if port.Switch != router {
				return ""
			}
			return port.Port
		}
	}
	return ""
}
