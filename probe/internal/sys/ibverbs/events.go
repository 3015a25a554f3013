//go:build cgo

package ibverbs

// #include "library.h"
import "C"

import "unsafe"

// EventType is the kind of an asynchronous event.
type EventType int

// The events that concern a port or the whole device.
const (
	EventDeviceFatal EventType = C.IBV_EVENT_DEVICE_FATAL
	EventPortActive  EventType = C.IBV_EVENT_PORT_ACTIVE
	EventPortError   EventType = C.IBV_EVENT_PORT_ERR
	EventLIDChange   EventType = C.IBV_EVENT_LID_CHANGE
	EventPKeyChange  EventType = C.IBV_EVENT_PKEY_CHANGE
	EventSMChange    EventType = C.IBV_EVENT_SM_CHANGE
	EventReregister  EventType = C.IBV_EVENT_CLIENT_REREGISTER
	EventGIDChange   EventType = C.IBV_EVENT_GID_CHANGE
)

// Event is an asynchronous event. Port means something only for a port's events.
type Event struct {
	Type EventType
	Port int
}

// NextEvent sleeps until an event comes, and acknowledges it. It fails once [Context.StopEvents] is called.
func (ctx *Context) NextEvent() (Event, error) {
	var e C.struct_ibv_async_event
	err := ctx.events.wait(func() error {
		result, errno := C.fe_get_async_event(ctx.c, &e)
		if result == 0 {
			C.fe_ack_async_event(&e)
		}
		return check("ibv_get_async_event", result, errno)
	})
	return Event{EventType(e.event_type), int(*(*C.int)(unsafe.Pointer(&e.element)))}, err
}

// StopEvents wakes NextEvent, and returns once that has left the library.
func (ctx *Context) StopEvents() { ctx.events.close() }
