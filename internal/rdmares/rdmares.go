// Package rdmares asks the kernel how many RDMA resources are in use, as `rdma resource` does.
package rdmares

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// From include/uapi/rdma/rdma_netlink.h.
const (
	cmdResGet = 5<<10 | 9 // RDMA_NL_NLDEV, RDMA_NLDEV_CMD_RES_GET

	attrDevName         = 2
	attrResSummary      = 15
	attrResSummaryEntry = 16
	attrEntryName       = 17
	attrEntryCurrent    = 18
)

// Usage holds one device's counts under the kernel's names: qp, cq, mr, pd, srq, cm_id, ctx.
// The kernel counts its own objects too. Older kernels count only the caller's PID namespace.
type Usage map[string]uint64

// Read returns the usage of each device by name. It needs no privilege, and
// returns nothing on a host without RDMA.
func Read() (map[string]Usage, error) {
	// Opening the socket would load ib_core. This asks about the running kernel, so the path is not movable.
	if _, err := os.Stat("/sys/class/infiniband"); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	conn, err := netlink.Dial(unix.NETLINK_RDMA, nil)
	if err != nil {
		return nil, fmt.Errorf("open an RDMA netlink socket: %w", err)
	}
	defer conn.Close()
	return dump(conn)
}

func dump(conn *netlink.Conn) (map[string]Usage, error) {
	replies, err := conn.Execute(netlink.Message{Header: netlink.Header{Type: cmdResGet, Flags: netlink.Request | netlink.Dump}})
	if err != nil {
		return nil, fmt.Errorf("list RDMA resources: %w", err)
	}
	devices := map[string]Usage{}
	var failed error
	for _, reply := range replies {
		if name, usage, err := decodeDevice(reply.Data); err != nil {
			failed = fmt.Errorf("decode RDMA resources: %w", err)
		} else if name != "" {
			devices[name] = usage
		}
	}
	return devices, failed
}

func decodeDevice(data []byte) (name string, usage Usage, err error) {
	attrs, err := netlink.NewAttributeDecoder(data)
	if err != nil {
		return "", nil, err
	}
	usage = Usage{}
	for attrs.Next() {
		switch attrs.Type() {
		case attrDevName:
			name = attrs.String()
		case attrResSummary:
			attrs.Nested(usage.decodeSummary)
		}
	}
	return name, usage, attrs.Err()
}

func (u Usage) decodeSummary(entries *netlink.AttributeDecoder) error {
	for entries.Next() {
		if entries.Type() == attrResSummaryEntry {
			entries.Nested(u.decodeEntry)
		}
	}
	return nil
}

func (u Usage) decodeEntry(fields *netlink.AttributeDecoder) error {
	var name string
	var count uint64
	counted := false
	for fields.Next() {
		switch fields.Type() {
		case attrEntryName:
			name = fields.String()
		case attrEntryCurrent:
			count, counted = fields.Uint64(), true
		}
	}
	if name != "" && counted {
		u[name] = count
	}
	return fields.Err()
}
