//go:build cgo

package libfabric

// #include "channel.h"
import "C"

import (
	"bytes"
	"errors"
	"net/netip"
	"unsafe"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/loop"
)

// LongestName bounds the Name of an [Address].
const LongestName = 256

// Address is where an RDM endpoint receives. Only one of the two is set, as the provider's addresses are IP ones or not.
type Address struct {
	IP   netip.AddrPort `json:"ip,omitzero"`
	Name []byte         `json:"name,omitempty"`
}

// Bind builds an RDM endpoint, and returns its address. Over IP it takes the port, or for 0 any.
// After an error it may be called again. [Endpoint.Meet] must follow.
func (e *Endpoint) Bind(port uint16) (Address, error) {
	if err := e.unbuild(); err != nil {
		return Address{}, err
	}
	if e.source != nil {
		e.source.setPort(port)
	}
	if err := e.build(e.info); err != nil {
		return Address{}, err
	}
	name := make([]byte, LongestName)
	length := C.size_t(len(name))
	if err := check("fi_getname", C.fi_getname(&e.c.ep.fid, unsafe.Pointer(&name[0]), &length)); err != nil {
		return Address{}, err
	}
	if e.source == nil {
		return Address{Name: name[:length]}, nil
	}
	return Address{IP: netip.AddrPortFrom(e.query.Source.WithZone(""), sockaddr(name).port())}, nil
}

// Meet names the other end, and posts receives that take only its messages. It sends nothing.
// A responder thus answers only where the token has come from.
func (e *Endpoint) Meet(other Address) error {
	defer keepSignals()()
	name := other.Name
	if e.source != nil && other.IP.IsValid() && other.IP.Addr().Is6() == e.query.Source.Is6() {
		name = e.source.toward(other.IP)
	} else if e.source != nil || len(name) == 0 || len(name) > LongestName {
		return check(OpAddress, C.FI_EINVAL)
	}
	// A provider reads as much as its own addresses take, or up to a 0.
	padded := C.CBytes(append(bytes.Clone(name), make([]byte, LongestName)...))
	defer C.free(padded)
	if inserted := C.fi_av_insert(e.c.av, padded, 1, &e.c.peer, 0, nil); inserted != 1 {
		return check(OpAddress, C.FI_EINVAL)
	}
	return e.postReceives()
}

// CanRegister tries whether size more bytes can be registered, and gives them back.
func (e *Endpoint) CanRegister(size int) error {
	buffer, err := loop.NewBuffer(size, loop.AnyNode)
	if err != nil {
		return err
	}
	var mr *C.struct_fid_mr
	err = check(OpRegister, C.fi_mr_reg(e.c.domain, buffer.Pointer(), C.size_t(size), C.FI_SEND|C.FI_RECV, 0, 1, 0, &mr, nil))
	return errors.Join(err, release(&mr), buffer.Close())
}
