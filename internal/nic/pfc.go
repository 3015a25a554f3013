package nic

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// From include/uapi/linux/dcbnl.h.
const (
	dcbHeaderSize = 4 // struct dcbmsg
	dcbCmdIEEEGet = 21

	dcbAttrName     = 1
	dcbAttrIEEE     = 13
	ieeeAttrPFC     = 2
	ieeeAttrApps    = 3
	appAttrIEEE     = 1
	appSelectorDSCP = 5
)

// PFC is an interface's priority flow control, as `dcb pfc show` and `dcb app show` give it.
type PFC struct {
	// Known says that the driver told whether PFC is on.
	Known bool
	// Lossless lists the priorities that it is on for, in order.
	Lossless []int
	// Priorities gives the priority of a DSCP. It is empty where the driver has no such table.
	Priorities map[int]int
}

// Texts writes the lossless priorities, as in "3,4" or "off", and the table of DSCPs, as in "24-31:3,48:6" or "none".
// Equal settings give equal texts. Both are empty unless the settings are known.
func (p PFC) Texts() (lossless, table string) {
	if !p.Known {
		return "", ""
	}
	var runs []string
	for dscp := 0; dscp < 64; dscp++ {
		priority, mapped := p.Priorities[dscp]
		if !mapped {
			continue
		}
		first := dscp
		for next, found := p.Priorities[dscp+1]; found && next == priority; next, found = p.Priorities[dscp+1] {
			dscp++
		}
		if first == dscp {
			runs = append(runs, fmt.Sprintf("%d:%d", dscp, priority))
		} else {
			runs = append(runs, fmt.Sprintf("%d-%d:%d", first, dscp, priority))
		}
	}
	lossless = strings.ReplaceAll(strings.Trim(fmt.Sprint(p.Lossless), "[]"), " ", ",")
	return cmp.Or(lossless, "off"), cmp.Or(strings.Join(runs, ","), "none")
}

// ReadPFC needs no privilege. An interface or kernel without DCB has the zero PFC.
func ReadPFC(netdev string) (PFC, error) {
	conn, err := netlink.Dial(unix.NETLINK_ROUTE, nil)
	if err != nil {
		return PFC{}, fmt.Errorf("open a netlink socket: %w", err)
	}
	defer conn.Close()
	pfc, err := readPFC(conn, netdev)
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return PFC{}, fmt.Errorf("read the PFC settings of %s: %w", netdev, err)
	}
	return pfc, nil
}

func readPFC(conn *netlink.Conn, netdev string) (pfc PFC, err error) {
	encoder := netlink.NewAttributeEncoder()
	encoder.String(dcbAttrName, netdev)
	name, err := encoder.Encode()
	if err != nil {
		return pfc, err
	}
	replies, err := conn.Execute(netlink.Message{
		Header: netlink.Header{Type: unix.RTM_GETDCB, Flags: netlink.Request},
		Data:   append([]byte{unix.AF_UNSPEC, dcbCmdIEEEGet, 0, 0}, name...),
	})
	if err != nil {
		return pfc, err
	}
	if len(replies) != 1 || len(replies[0].Data) < dcbHeaderSize {
		return pfc, errors.New("the kernel's reply is not one of DCB")
	}
	attrs, err := netlink.NewAttributeDecoder(replies[0].Data[dcbHeaderSize:])
	if err != nil {
		return pfc, err
	}
	for attrs.Next() {
		if attrs.Type() == dcbAttrIEEE {
			attrs.Nested(pfc.decodeIEEE)
		}
	}
	return pfc, attrs.Err()
}

func (p *PFC) decodeIEEE(attrs *netlink.AttributeDecoder) error {
	const enabledAt = 1 // pfc_en in struct ieee_pfc
	for attrs.Next() {
		switch data := attrs.Bytes(); {
		case attrs.Type() == ieeeAttrApps:
			attrs.Nested(p.decodeApps)
		case attrs.Type() == ieeeAttrPFC && len(data) > enabledAt:
			p.Known = true
			for priority := range 8 {
				if data[enabledAt]>>priority&1 == 1 {
					p.Lossless = append(p.Lossless, priority)
				}
			}
		}
	}
	return nil
}

// decodeApps reads each struct dcb_app: a selector, a priority and, in 16 bits, what is selected.
func (p *PFC) decodeApps(attrs *netlink.AttributeDecoder) error {
	for attrs.Next() {
		if app := attrs.Bytes(); attrs.Type() == appAttrIEEE && len(app) >= 4 && app[0] == appSelectorDSCP {
			if p.Priorities == nil {
				p.Priorities = map[int]int{}
			}
			dscp := int(binary.NativeEndian.Uint16(app[2:]))
			p.Priorities[dscp] = max(p.Priorities[dscp], int(app[1])) // drivers take the highest of several
		}
	}
	return nil
}
