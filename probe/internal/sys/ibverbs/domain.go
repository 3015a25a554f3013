//go:build cgo

package ibverbs

/*
#include "library.h"

static struct ibv_cq_ex *fe_create_stamped_cq(struct ibv_context *context, int depth, struct ibv_comp_channel *channel)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = depth,
		.channel = channel,
		.wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_SLID | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP,
	};
	return ibv_create_cq_ex(context, &attr);
}
*/
import "C"

import (
	"errors"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Domain is a protection domain, and the owner of all that is made in it but address handles.
// Its methods are not safe for concurrent use, except [Domain.NewAH].
type Domain struct {
	Context *Context

	pd      *C.struct_ibv_pd
	closers []func() error
}

// NewDomain allocates a protection domain.
func (ctx *Context) NewDomain() (*Domain, error) {
	pd, errno := C.fe_alloc_pd(ctx.c)
	if pd == nil {
		return nil, failed("ibv_alloc_pd", errno)
	}
	d := &Domain{Context: ctx, pd: pd}
	d.destroy("ibv_dealloc_pd", func() C.int { return C.fe_dealloc_pd(pd) })
	return d, nil
}

// Defer has Close call closer, before it closes anything that exists by now.
func (d *Domain) Defer(closer func() error) { d.closers = append(d.closers, closer) }

func (d *Domain) destroy(call string, destroy func() C.int) {
	d.Defer(func() error { return check(call, destroy(), nil) })
}

// Close destroys everything, the newest first. Closing twice is safe.
func (d *Domain) Close() error {
	var errs []error
	for _, closer := range slices.Backward(d.closers) {
		errs = append(errs, closer())
	}
	d.closers = nil
	return errors.Join(errs...)
}

// CQAttr describes a completion queue.
type CQAttr struct {
	Depth  int
	Events bool // it gets a completion channel
	// Awaited puts the channel in the runtime's poller, for [CQ.Wait]. Each event then wakes one of the
	// runtime's threads, which a loop that sleeps in C must not pay for.
	Awaited    bool
	Timestamps bool
}

// CQ is a completion queue.
type CQ struct {
	c       *C.struct_ibv_cq
	stamped *C.struct_ibv_cq_ex // the same queue, where it has timestamps
	events  *waiter
}

// NewCQ creates a completion queue.
func (d *Domain) NewCQ(attr CQAttr) (*CQ, error) {
	cq := &CQ{}
	var channel *C.struct_ibv_comp_channel
	var err error
	if attr.Events {
		if channel, err = C.fe_create_comp_channel(d.Context.c); channel == nil {
			return nil, failed("ibv_create_comp_channel", err)
		}
		d.destroy("ibv_destroy_comp_channel", func() C.int { return C.fe_destroy_comp_channel(channel) })
		if attr.Awaited {
			cq.events, err = newWaiter(channel.fd)
		} else {
			err = neverBlock(channel.fd)
		}
		if err != nil {
			return nil, err
		}
		d.Defer(func() error { cq.StopEvents(); return nil })
	}
	if attr.Timestamps {
		cq.stamped, err = C.fe_create_stamped_cq(d.Context.c, C.int(attr.Depth), channel)
		cq.c = (*C.struct_ibv_cq)(unsafe.Pointer(cq.stamped))
	} else {
		cq.c, err = C.fe_create_cq(d.Context.c, C.int(attr.Depth), nil, channel, 0)
	}
	if cq.c == nil {
		return nil, failed("ibv_create_cq", err)
	}
	d.destroy("ibv_destroy_cq", func() C.int { return C.fe_destroy_cq(cq.c) })
	return cq, nil
}

// Pointer returns the struct ibv_cq, for the C code of another package.
func (cq *CQ) Pointer() unsafe.Pointer { return unsafe.Pointer(cq.c) }

// Wait sleeps until an awaited, armed queue has a completion. It fails once [CQ.StopEvents] is called.
func (cq *CQ) Wait() error {
	return cq.events.wait(func() error {
		if errno := C.fe_take_cq_event(cq.c.channel); errno != 0 {
			return unix.Errno(errno)
		}
		return nil
	})
}

// StopEvents wakes Wait, and returns once that has left the library.
func (cq *CQ) StopEvents() { cq.events.close() }

// TakeEventFunc returns a C function, int (*)(struct ibv_comp_channel *), that reads and
// acknowledges one event without blocking, and returns 0 or an errno.
func TakeEventFunc() unsafe.Pointer { return C.fe_take_cq_event }

// SRQ is a shared receive queue.
type SRQ struct {
	c *C.struct_ibv_srq
}

// NewSRQ creates a shared receive queue.
func (d *Domain) NewSRQ(depth, segments int) (*SRQ, error) {
	var attr C.struct_ibv_srq_init_attr
	attr.attr.max_wr, attr.attr.max_sge = C.uint32_t(depth), C.uint32_t(segments)
	srq, errno := C.fe_create_srq(d.pd, &attr)
	if srq == nil {
		return nil, failed("ibv_create_srq", errno)
	}
	d.destroy("ibv_destroy_srq", func() C.int { return C.fe_destroy_srq(srq) })
	return &SRQ{srq}, nil
}

// Pointer returns the struct ibv_srq, for the C code of another package.
func (srq *SRQ) Pointer() unsafe.Pointer { return unsafe.Pointer(srq.c) }
