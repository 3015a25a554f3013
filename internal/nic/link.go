package nic

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/mdlayher/genetlink"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// From include/uapi/linux/ethtool_netlink.h. The header is attribute 1 of every message.
const (
	attrHeader = 1

	fecActive        = 4
	fecStats         = 5
	fecStatCorrected = 2
	fecStatUncorr    = 3
	fecStatBits      = 4

	eepromOffset  = 2
	eepromLength  = 3
	eepromPage    = 4
	eepromAddress = 6
	eepromData    = 7
)

// Ethtool asks the kernel's ethtool netlink about interfaces. It only reads.
type Ethtool struct {
	conn   *genetlink.Conn
	family uint16
}

// OpenEthtool fails on kernels before 5.6.
func OpenEthtool() (*Ethtool, error) {
	conn, err := genetlink.Dial(nil)
	if err != nil {
		return nil, fmt.Errorf("open a netlink socket: %w", err)
	}
	family, err := conn.GetFamily(unix.ETHTOOL_GENL_NAME)
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("find the kernel's ethtool netlink: %w", err)
	}
	return &Ethtool{conn, family.ID}, nil
}

// Close frees the socket.
func (e *Ethtool) Close() { e.conn.Close() }

// get sends a request about one interface, and passes each attribute of the reply to read. more may be nil.
func (e *Ethtool) get(command uint8, netdev string, flags uint32, more func(*netlink.AttributeEncoder), read func(*netlink.AttributeDecoder)) error {
	request := netlink.NewAttributeEncoder()
	request.Nested(attrHeader, func(header *netlink.AttributeEncoder) error {
		header.String(unix.ETHTOOL_A_HEADER_DEV_NAME, netdev)
		header.Uint32(unix.ETHTOOL_A_HEADER_FLAGS, flags)
		return nil
	})
	if more != nil {
		more(request)
	}
	data, err := request.Encode()
	if err != nil {
		return err
	}
	replies, err := e.conn.Execute(genetlink.Message{Header: genetlink.Header{Command: command, Version: unix.ETHTOOL_GENL_VERSION}, Data: data}, e.family,
		netlink.Request)
	if err != nil {
		return err
	}
	if len(replies) != 1 {
		return errors.New("the kernel's reply is not one message")
	}
	attrs, err := netlink.NewAttributeDecoder(replies[0].Data)
	if err != nil {
		return err
	}
	for attrs.Next() {
		read(attrs)
	}
	return attrs.Err()
}

// FEC is an interface's forward error correction. A count is nil where the driver does not keep it.
type FEC struct {
	// Mode is rs, baser, llrs or off, and empty while the link has none.
	Mode                                                string
	CorrectedBlocks, UncorrectableBlocks, CorrectedBits *float64
}

var fecModes = map[uint32]string{
	unix.ETHTOOL_LINK_MODE_FEC_NONE_BIT: "off", unix.ETHTOOL_LINK_MODE_FEC_RS_BIT: "rs",
	unix.ETHTOOL_LINK_MODE_FEC_BASER_BIT: "baser", unix.ETHTOOL_LINK_MODE_FEC_LLRS_BIT: "llrs",
}

// FEC needs no privilege, and Linux 5.13.
func (e *Ethtool) FEC(netdev string) (fec FEC, err error) {
	err = e.get(unix.ETHTOOL_MSG_FEC_GET, netdev, unix.ETHTOOL_FLAG_COMPACT_BITSETS|unix.ETHTOOL_FLAG_STATS, nil, func(attr *netlink.AttributeDecoder) {
		switch attr.Type() {
		case fecActive:
			fec.Mode = fecModes[attr.Uint32()]
		case fecStats:
			attr.Nested(fec.decodeStats)
		}
	})
	if err != nil {
		return FEC{}, fmt.Errorf("read the FEC of %s: %w", netdev, err)
	}
	return fec, nil
}

// decodeStats reads arrays of 64-bit counts: the total, and then any for each lane. One that the driver does not keep is empty.
func (f *FEC) decodeStats(attrs *netlink.AttributeDecoder) error {
	totals := map[uint16]**float64{fecStatCorrected: &f.CorrectedBlocks, fecStatUncorr: &f.UncorrectableBlocks, fecStatBits: &f.CorrectedBits}
	for attrs.Next() {
		if total, counts := totals[attrs.Type()], attrs.Bytes(); total != nil && len(counts) >= 8 {
			*total = new(float64(binary.NativeEndian.Uint64(counts)))
		}
	}
	return nil
}

// downReasons has, for each of enum ethtool_link_ext_state, its name and then those of its substates.
var downReasons = [][]string{
	{"autonegotiation_failed", "no_partner_detected", "ack_not_received", "next_page_exchange_failed", "no_partner_detected", "fec_mismatch",
		"no_common_speed"},
	{"link_training_failed", "", "", "partner_not_ready", "remote_fault"},
	{"logical_mismatch", "no_block_lock", "no_alignment_marker_lock", "lanes_not_aligned", "fec_not_locked", "fec_not_locked"},
	{"bad_signal", "many_physical_errors", "unsupported_rate"},
	{"no_cable"},
	{"cable_issue", "unsupported_cable", "cable_test_failed"},
	{"module_eeprom_issue"},
	{"calibration_failed"},
	{"power_budget_exceeded"},
	{"overheated"},
	{"module_issue", "module_not_ready"},
}

// DownReason says why an interface has no link, such as no_cable, or is empty where the driver does not tell. It needs no privilege.
func (e *Ethtool) DownReason(netdev string) (string, error) {
	state, substate := -1, 0
	err := e.get(unix.ETHTOOL_MSG_LINKSTATE_GET, netdev, 0, nil, func(attr *netlink.AttributeDecoder) {
		switch attr.Type() {
		case unix.ETHTOOL_A_LINKSTATE_EXT_STATE:
			state = int(attr.Uint8())
		case unix.ETHTOOL_A_LINKSTATE_EXT_SUBSTATE:
			substate = int(attr.Uint8())
		}
	})
	switch {
	case err != nil:
		return "", fmt.Errorf("read the link state of %s: %w", netdev, err)
	case state < 0:
		return "", nil
	case state >= len(downReasons):
		return fmt.Sprintf("state_%d", state), nil
	case substate < len(downReasons[state]) && downReasons[state][substate] != "":
		return downReasons[state][substate], nil
	}
	return downReasons[state][0], nil
}

// ModuleMemory reads from the module in an interface, which needs CAP_NET_ADMIN and Linux 5.13.
// Offsets from 128 lie in the page, and a read must not cross that offset.
func (e *Ethtool) ModuleMemory(netdev string, page uint8, offset, length int) (data []byte, err error) {
	const moduleAddress = 0x50 // on its I2C bus
	err = e.get(unix.ETHTOOL_MSG_MODULE_EEPROM_GET, netdev, 0, func(request *netlink.AttributeEncoder) {
		request.Uint32(eepromOffset, uint32(offset))
		request.Uint32(eepromLength, uint32(length))
		request.Uint8(eepromPage, page)
		request.Uint8(eepromAddress, moduleAddress)
	}, func(attr *netlink.AttributeDecoder) {
		if attr.Type() == eepromData {
			data = attr.Bytes()
		}
	})
	if err == nil && len(data) != length {
		err = fmt.Errorf("the driver gave %d bytes of %d", len(data), length)
	}
	if err != nil {
		return nil, fmt.Errorf("read page %d of the module in %s: %w", page, netdev, err)
	}
	return data, nil
}
