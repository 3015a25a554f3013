//go:build cgo

package libfabric

// #include "channel.h"
import "C"

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/loop"
)

// eventWait is how many milliseconds a wait for a connection sleeps before it looks at its context.
const eventWait = 20

// Endpoint is one end of a test, for one goroutine at a time. It must be closed, after an error too.
type Endpoint struct {
	test    Test
	info    *C.struct_fi_info
	source  sockaddr // inside info; nil where addresses are not IP ones
	c       *C.struct_lf_channel
	state   *loop.Buffer // c, and the contexts of its operations
	payload *loop.Buffer
	query   Query
	listens netip.AddrPort
	boundMR bool
}

// Open prepares an endpoint at the Query's Source. Then call Listen and Accept, or Connect. For RDM, call Bind and Meet.
func Open(q Query, t Test) (_ *Endpoint, err error) {
	defer keepSignals()()
	e := &Endpoint{test: t, query: q}
	defer func() {
		if err != nil {
			_ = e.Close() // the first error says more
		}
	}()
	if err := e.allocate(); err != nil {
		return nil, err
	}
	if e.info, err = q.find(); err != nil {
		return nil, err
	}
	if overIP(e.info) || !q.RDM {
		e.source, err = sourceOf(e.info)
		if err != nil {
			return nil, err
		}
	}
	if err := check("fi_fabric", C.lf_fabric(e.info.fabric_attr, &e.c.fabric)); err != nil {
		return nil, err
	}
	attr := C.struct_fi_eq_attr{wait_obj: C.FI_WAIT_UNSPEC}
	if err := check("fi_eq_open", C.fi_eq_open(e.c.fabric, &attr, &e.c.eq, nil)); err != nil {
		return nil, err
	}
	return e, nil
}

// Domain returns the name of the endpoint's domain.
func (e *Endpoint) Domain() string { return domainOf(e.info) }

// Listen listens on a port, or for 0 on any, and returns which. After an error it may be called again.
func (e *Endpoint) Listen(port uint16) (uint16, error) {
	defer keepSignals()()
	c := e.c
	if err := release(&c.listener); err != nil {
		return 0, err
	}
	e.source.setPort(port)
	if err := check("fi_passive_ep", C.fi_passive_ep(c.fabric, e.info, &c.listener, nil)); err != nil {
		return 0, err
	}
	if err := check("fi_pep_bind", C.fi_pep_bind(c.listener, &c.eq.fid, 0)); err != nil {
		return 0, err
	}
	if err := check("fi_listen", C.fi_listen(c.listener)); err != nil {
		return 0, err
	}
	name := make(sockaddr, unix.SizeofSockaddrAny)
	length := C.size_t(len(name))
	if err := check("fi_getname", C.fi_getname(&c.listener.fid, unsafe.Pointer(&name[0]), &length)); err != nil {
		return 0, err
	}
	e.listens = netip.AddrPortFrom(e.query.Source.WithZone(""), name.port())
	return name.port(), nil
}

// Accept waits for a connection request that brings the token, and rejects every other.
func (e *Endpoint) Accept(ctx context.Context) error {
	c := e.c
	if err := e.await(ctx, func() bool {
		if c.request == nil && e.overSockets() {
			shutDownCallers(e.listens, maxCallers)
		}
		return c.request != nil
	}); err != nil {
		return err
	}
	if err := e.build(c.request); err != nil {
		if c.ep == nil {
			C.fi_reject(c.listener, c.request.handle, nil, 0)
		}
		return errors.Join(err, release(&c.ep)) // which tells the caller at once
	}
	if err := check(OpConnection, C.fi_accept(c.ep, nil, 0)); err != nil {
		return err
	}
	if err := e.await(ctx, func() bool { return bool(c.connected) }); err != nil || !e.overSockets() {
		return err
	}
	e.dismissCallers(c) // the timed loop has no time for those that would come later
	return release(&c.listener)
}

// Connect connects to a listener, with the token in its request.
func (e *Endpoint) Connect(ctx context.Context, to netip.AddrPort) error {
	address := e.source.toward(to)
	C.free(e.info.dest_addr)
	e.info.dest_addr, e.info.dest_addrlen = C.CBytes(address), C.size_t(len(address)) // freed with info
	if err := e.build(e.info); err != nil {
		return err
	}
	// Some providers read the request's data after the call, so it lies outside the Go heap.
	token := unsafe.Slice((*byte)(unsafe.Pointer(e.c.control)), 8)
	binary.BigEndian.PutUint64(token, e.test.Token)
	if err := check(OpConnection, C.fi_connect(e.c.ep, e.info.dest_addr, unsafe.Pointer(e.c.control), C.size_t(len(token)))); err != nil {
		return err
	}
	return e.await(ctx, func() bool { return bool(e.c.connected) })
}

func (e *Endpoint) await(ctx context.Context, done func() bool) error {
	for !done() {
		if ctx.Err() != nil {
			return ErrSilent
		}
		if !C.lf_event(e.c, eventWait) {
			return e.ended()
		}
	}
	return nil
}

// build makes the endpoint that info describes. That of a connection gets its receives at once.
func (e *Endpoint) build(info *C.struct_fi_info) (err error) {
	defer keepSignals()()
	c := e.c
	ok := func(op string, result C.int) bool {
		err = check(op, result)
		return err == nil
	}
	queue := C.struct_fi_cq_attr{format: C.FI_CQ_FORMAT_MSG, wait_obj: C.FI_WAIT_NONE, size: info.tx_attr.size + info.rx_attr.size}
	// The endpoint comes early, to take a request over: the verbs provider does not free a rejected one.
	if !ok("fi_domain", C.fi_domain(c.fabric, info, &c.domain, nil)) ||
		!ok("fi_endpoint", C.fi_endpoint(c.domain, info, &c.ep, nil)) ||
		!ok(OpQueues, C.fi_cq_open(c.domain, &queue, &c.cq, nil)) {
		return err
	}
	mode := info.domain_attr.mr_mode
	if mode&C.FI_MR_LOCAL != 0 && !ok(OpRegister, C.fi_mr_reg(c.domain, e.payload.Pointer(), C.size_t(len(e.payload.Bytes())), C.FI_SEND|C.FI_RECV, 0, 0, 0, &c.mr, nil)) {
		return err
	}
	rdm := e.query.RDM
	table := C.struct_fi_av_attr{_type: info.domain_attr.av_type, count: 1}
	if rdm && (!ok("fi_av_open", C.fi_av_open(c.domain, &table, &c.av, nil)) || !ok("fi_ep_bind", C.fi_ep_bind(c.ep, &c.av.fid, 0))) {
		return err
	}
	tagged := e.query.Tagged && !rdm
	if tagged && !ok("fi_srx_context", C.fi_srx_context(c.domain, info.rx_attr, &c.shared, nil)) {
		return err
	}
	if !rdm && !ok("fi_ep_bind", C.fi_ep_bind(c.ep, &c.eq.fid, 0)) ||
		tagged && !ok("fi_ep_bind", C.fi_ep_bind(c.ep, &c.shared.fid, 0)) ||
		!ok("fi_ep_bind", C.fi_ep_bind(c.ep, &c.cq.fid, C.FI_TRANSMIT|C.FI_RECV)) ||
		!ok(OpQueues, C.fi_enable(c.ep)) {
		return err
	}
	if c.mr != nil {
		e.boundMR = mode&C.FI_MR_ENDPOINT != 0
		if e.boundMR && (!ok("fi_mr_bind", C.fi_mr_bind(c.mr, &c.ep.fid, 0)) || !ok("fi_mr_enable", C.fi_mr_enable(c.mr))) {
			return err
		}
		c.descriptor = C.fi_mr_desc(c.mr)
	}
	c.inject_size = info.tx_attr.inject_size
	if rdm {
		return nil
	}
	return e.postReceives()
}

func (e *Endpoint) postReceives() error {
	if !C.lf_post_receives(e.c) {
		return e.ended()
	}
	return nil
}

// unbuild frees what build has made, children first.
func (e *Endpoint) unbuild() (err error) {
	c := e.c
	if e.boundMR {
		err = release(&c.mr)
	}
	err = errors.Join(err, release(&c.ep), release(&c.shared), release(&c.mr))
	e.dismissCallers(c)
	return errors.Join(err, release(&c.listener), release(&c.av), release(&c.cq), release(&c.domain))
}

// Close frees everything, children first. Closing twice is safe.
func (e *Endpoint) Close() error {
	if c := e.c; c != nil {
		err := errors.Join(e.unbuild(), release(&c.eq), release(&c.fabric))
		e.c = nil
		if err != nil {
			// The provider may still write to the memory, so it stays.
			e.state, e.payload = nil, nil
			return fmt.Errorf("close a libfabric endpoint: %w", err)
		}
		C.lf_freeinfo(c.request)
		C.lf_freeinfo(e.info)
	}
	var err error
	for _, buffer := range []*loop.Buffer{e.state, e.payload} {
		if buffer != nil {
			err = errors.Join(err, buffer.Close())
		}
	}
	return err
}

// release closes an object, if there is one. Every object starts with its fid.
func release[T any](object **T) error {
	if *object == nil {
		return nil
	}
	fid := (*C.struct_fid)(unsafe.Pointer(*object))
	*object = nil
	return check(fmt.Sprintf("fi_close of %T", *object), C.fi_close(fid))
}
