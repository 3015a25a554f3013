//go:build cgo

package libfabric

// #include "library.h"
import "C"

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Query says what an endpoint must be able to do.
type Query struct {
	Provider string
	RDM      bool   // FI_EP_RDM, and not FI_EP_MSG
	Domain   string // may be empty
	Tagged   bool   // on a connection, through a shared receive context
	Bulk     bool   // the bulk-data traffic class
	// Queue is how many sends, and how many receives, may be outstanding. 0 takes the provider's default.
	Queue int
	// Source is the endpoint's own address. It may be left out to ask what exists. A provider without IP addresses ignores it.
	Source netip.Addr
}

// Limits are those of the endpoint that a Query finds.
type Limits struct {
	Provider string // in its own spelling
	Domain   string // for the verbs provider, the device
	Queue    int
	Message  uint64
	OverIP   bool
}

// Find fails with ENODATA when the provider has no such endpoint.
func (q Query) Find() (Limits, error) {
	info, err := q.find()
	if err != nil {
		return Limits{}, err
	}
	defer C.lf_freeinfo(info)
	return Limits{Provider: providerOf(info), Domain: domainOf(info), OverIP: overIP(info),
		Queue: int(min(info.tx_attr.size, info.rx_attr.size)), Message: uint64(info.ep_attr.max_msg_size)}, nil
}

// Providers lists all those that have such an endpoint, whichever the Query names.
func (q Query) Providers() []string {
	q.Provider = ""
	return q.names(providerOf)
}

// Domains lists those of the provider that have such an endpoint.
func (q Query) Domains() []string { return q.ownKind().names(domainOf) }

func (q Query) names(of func(*C.struct_fi_info) string) []string {
	list, _ := q.list() // an error says that there are none
	defer C.lf_freeinfo(list)
	var names []string
	for info := list; info != nil; info = info.next {
		names = append(names, of(info))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (q Query) class() C.uint32_t {
	if q.Bulk {
		return C.FI_TC_BULK_DATA
	}
	return C.FI_TC_UNSPEC
}

func providerOf(info *C.struct_fi_info) string { return C.GoString(info.fabric_attr.prov_name) }

func domainOf(info *C.struct_fi_info) string { return C.GoString(info.domain_attr.name) }

func overIP(info *C.struct_fi_info) bool {
	return slices.Contains([]C.uint32_t{C.FI_SOCKADDR, C.FI_SOCKADDR_IN, C.FI_SOCKADDR_IN6, C.FI_SOCKADDR_IB}, info.addr_format)
}

// ownKind leaves the Source out for a provider whose addresses are not IP ones.
func (q Query) ownKind() Query {
	if !q.RDM || !q.Source.IsValid() {
		return q
	}
	anywhere := q
	anywhere.Source = netip.Addr{}
	if limits, err := anywhere.Find(); err == nil && !limits.OverIP {
		return anywhere
	}
	return q
}

// matches takes ofi_rxm over the provider that is named, since that is how tcp and verbs have RDM endpoints.
func (q Query) matches(info *C.struct_fi_info) bool {
	name := providerOf(info)
	return (q.Domain == "" || q.Domain == domainOf(info)) && (strings.EqualFold(name, q.Provider) || (q.RDM && strings.EqualFold(name, q.Provider+";ofi_rxm")))
}

// find returns an fi_info that the caller frees. It compares names itself, because libfabric
// also answers with aliases and with providers that are layered over the one named.
func (q Query) find() (*C.struct_fi_info, error) {
	list, err := q.ownKind().list()
	if err != nil {
		return nil, err
	}
	defer C.lf_freeinfo(list)
	for info := list; info != nil; info = info.next {
		if !q.matches(info) {
			continue
		}
		if own := C.lf_dupinfo(info); own != nil {
			own.tx_attr.tclass = q.class() // fi_getinfo leaves the hint out of its answer
			return own, nil
		}
		return nil, check("fi_dupinfo", C.FI_ENOMEM)
	}
	return nil, check("fi_getinfo", C.FI_ENODATA)
}

func (q Query) list() (*C.struct_fi_info, error) {
	defer keepSignals()()
	hints := C.lf_dupinfo(nil)
	if hints == nil {
		return nil, check("fi_dupinfo", C.FI_ENOMEM)
	}
	defer C.lf_freeinfo(hints)
	hints.caps = C.FI_MSG
	hints.mode = C.FI_CONTEXT | C.FI_CONTEXT2 | C.FI_RX_CQ_DATA
	hints.ep_attr._type = C.FI_EP_MSG
	hints.tx_attr.msg_order, hints.rx_attr.msg_order = C.FI_ORDER_SAS, C.FI_ORDER_SAS
	hints.tx_attr.size, hints.rx_attr.size = C.size_t(q.Queue), C.size_t(q.Queue)
	domain := hints.domain_attr
	domain.threading, domain.resource_mgmt = C.FI_THREAD_DOMAIN, C.FI_RM_ENABLED
	domain.mr_mode = C.FI_MR_LOCAL | C.FI_MR_ENDPOINT | C.FI_MR_ALLOCATED | C.FI_MR_PROV_KEY | C.FI_MR_VIRT_ADDR | C.FI_MR_RAW
	if q.Provider != "" {
		hints.fabric_attr.prov_name = C.CString(q.Provider) // freed with the hints
	}
	if q.Tagged {
		hints.caps |= C.FI_TAGGED
	}
	if q.RDM {
		hints.ep_attr._type = C.FI_EP_RDM
		hints.caps |= C.FI_DIRECTED_RECV
	} else if q.Tagged {
		hints.ep_attr.rx_ctx_cnt = ^C.size_t(0) // FI_SHARED_CONTEXT
	}
	hints.tx_attr.tclass = q.class()
	var node *C.char
	if q.Source.IsValid() {
		node = C.CString(q.Source.String())
		defer C.free(unsafe.Pointer(node))
		if hints.addr_format = C.FI_SOCKADDR_IN; q.Source.Is6() {
			hints.addr_format = C.FI_SOCKADDR_IN6
		}
	}
	var list *C.struct_fi_info
	if err := check("fi_getinfo", C.lf_getinfo(node, hints, &list)); err != nil {
		return nil, err
	}
	return list, nil
}

// sockaddr is the bytes of a sockaddr_in or sockaddr_in6.
type sockaddr []byte

// sourceOf returns the address inside info, which must have come from a Query with a Source.
func sourceOf(info *C.struct_fi_info) (sockaddr, error) {
	s := sockaddr(unsafe.Slice((*byte)(info.src_addr), info.src_addrlen))
	if len(s) < unix.SizeofSockaddrInet4 {
		return nil, check("fi_getinfo", C.FI_EADDRNOTAVAIL)
	}
	return s, nil
}

func (s sockaddr) port() uint16 { return binary.BigEndian.Uint16(s[2:]) }

func (s sockaddr) setPort(port uint16) { binary.BigEndian.PutUint16(s[2:], port) }

// toward returns the address of a peer of s, in the same family and scope.
func (s sockaddr) toward(peer netip.AddrPort) sockaddr {
	to := slices.Clone(s)
	to.setPort(peer.Port())
	at := unsafe.Offsetof(unix.RawSockaddrInet4{}.Addr)
	if peer.Addr().Is6() {
		at = unsafe.Offsetof(unix.RawSockaddrInet6{}.Addr)
	}
	copy(to[at:], peer.Addr().AsSlice())
	return to
}
