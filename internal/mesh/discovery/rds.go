package discovery

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/rdsinfo"
)

const (
	connectionsEvery = 10 * time.Second
	// maxConnections bounds the pings, sockets and series that the kernel's table can cause.
	maxConnections = 1024
)

// Connection is an RDS connection that the kernel has to another host, whether it is up or not.
type Connection struct {
	Local, Remote netip.Addr
	TOS           int
	Transport     spec.RDSTransport
}

var rdsTransports = map[string]spec.RDSTransport{"tcp": spec.RDSOverTCP, "infiniband": spec.RDSOverRDMA}

func readConnections(read func() ([]rdsinfo.Connection, error)) (*found, error) {
	rows, err := read()
	if err != nil && !errors.Is(err, rdsinfo.ErrNotLoaded) {
		return nil, fmt.Errorf("reading the RDS connections: %w", err)
	}
	var all []Connection
	for _, row := range rows {
		transport, crossesNetwork := rdsTransports[row.Transport]
		// The table does not say which interface a link-local address is on.
		if crossesNetwork && row.Local.IsValid() && row.Remote.IsValid() && row.Local != row.Remote && (row.Remote.Is4() || !row.Remote.IsLinkLocalUnicast()) {
			all = append(all, Connection{row.Local, row.Remote, int(row.TOS.Value), transport})
		}
	}
	slices.SortFunc(all, func(a, b Connection) int {
		return cmp.Or(a.Remote.Compare(b.Remote), a.Local.Compare(b.Local), cmp.Compare(a.TOS, b.TOS), cmp.Compare(a.Transport, b.Transport))
	})
	if all = slices.Compact(all); len(all) > maxConnections {
		return &found{connections: all[:maxConnections]}, fmt.Errorf("the kernel has %d RDS connections, and only the first %d are pinged", len(all), maxConnections)
	}
	return &found{connections: all}, nil
}
