//go:build cgo

package ibverbs

// #include "library.h"
import "C"

// UDPSource is what an adapter puts in the headers of a UD packet over RoCE v2, for switches to choose a path by.
type UDPSource struct {
	Port uint16
	// FlowLabel is that of an IPv6 header.
	FlowLabel uint32
}

// UDPSource takes the flow label of a packet's address handle, and the number of its QP. No query tells
// what an adapter makes of them, so this follows the drivers' source code. known is false where firmware or chance decides.
func (l Limits) UDPSource(flowLabel, qp uint32) (source UDPSource, known bool) {
	const (
		firstPort = 0xc000
		huawei    = 0x19e5
		alibaba   = 0x1ded
		softRoCE  = 0xffffff
		// The parts before ConnectX-4 have the mlx4 driver.
		connectX4 = 0x1013
	)
	switch {
	// libmlx5 chose at random before rdma-core 29. No symbol marks that release, so this asks for 32.
	case l.Vendor == VendorMellanox && l.Part >= connectX4 && bool(C.fe_has_query_gid_ex()), l.Vendor == huawei, l.Vendor == alibaba:
		return UDPSource{uint16(firstPort | (flowLabel&0x3fff ^ flowLabel>>14)), flowLabel}, true
	case l.Vendor == softRoCE:
		return UDPSource{Port: uint16(firstPort + (qp*0x61c88647)>>18)}, true
	case l.Vendor == VendorIntel:
		return UDPSource{firstPort, flowLabel}, true
	}
	return UDPSource{}, false
}
