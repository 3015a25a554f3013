package rdspath

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/rdssock"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/rdsinfo"
)

// Buffers says how large a socket's buffers are to be.
type Buffers struct {
	Asked   spec.Opt[spec.Size] // socket_buffer
	Message int                 // the largest that is sent or received
	RoomFor int                 // all that can be in flight; it yields to the kernel's limits
}

// Open opens a socket on exactly the route given. Its error is a [*spec.Failure].
func (h *Host) Open(route spec.Route, buffers Buffers) (*rdssock.Socket, error) {
	config := rdssock.Config{Local: route.Local, Remote: route.Remote, Transport: transportOf(route.RDSTransport), TOS: uint8(route.TOS),
		Buffer: buffers.Message, RoomFor: buffers.RoomFor}
	if route.RDSTransport == spec.RDSOverLoopback && !route.Local.IsLoopback() {
		config.Transport = rdssock.TCP // which hands a local destination to the loop
	}
	if buffers.Asked.Set {
		config.Buffer, config.RoomFor, config.Exact = int(buffers.Asked.Value), 0, true
	}
	socket, err := h.Stack.Open(config)
	if err != nil {
		return nil, Explain(err, config)
	}
	if socket.TOS != config.TOS {
		rdssock.Close(socket)
		return nil, spec.Fail(spec.Unsupported, spec.SideLocal, "The kernel drops the TOS of %d over %s. Leave tos out.", route.TOS, route.RDSTransport)
	}
	return socket, nil
}

// Explain turns the error of opening a socket into a failure.
func Explain(err error, c rdssock.Config) *spec.Failure {
	const never = "The exporter never loads a module."
	if buffer, ok := errors.AsType[*rdssock.BufferError](err); ok {
		return spec.Fail(spec.Resources, spec.SideLocal, "The test needs socket buffers of %s, and %s allows %d bytes. Raise that sysctl, or lower size and socket_buffer.",
			spec.Size(buffer.Wanted), buffer.Sysctl, buffer.Limit)
	}
	if backlog, ok := errors.AsType[*rdssock.BacklogError](err); ok {
		if backlog.Waited >= session.Silence {
			return spec.Fail(spec.NoAnswer, spec.SidePath, "%s has not taken the RDS messages of earlier probes for %s, and no more are sent until it does. Check the path, and that RDS is loaded there.",
				c.Remote, backlog.Waited.Round(time.Second))
		}
		return spec.Fail(spec.Busy, spec.SideLocal,
			"%d RDS sockets of earlier probes are still waiting to close. They close once their peers accept their messages.", backlog.Sockets)
	}
	switch {
	case errors.Is(err, rdsinfo.ErrNotLoaded):
		return spec.Fail(spec.Unsupported, spec.SideLocal, `The rds kernel module is not loaded. Run "modprobe rds_rdma" or "modprobe rds_tcp". %s`, never)
	case errors.Is(err, rdssock.ErrTransportNotLoaded) && c.Transport == rdssock.Any:
		return spec.Fail(spec.Unsupported, spec.SideLocal, "RDS has no transport: neither the rds_rdma nor the rds_tcp kernel module is loaded. %s", never)
	case errors.Is(err, rdssock.ErrTransportNotLoaded):
		return spec.Fail(spec.Unsupported, spec.SideLocal, "The rds_%s kernel module is not loaded, or not usable in this network namespace. Load it, or set rds_transport to the other. %s", names[c.Transport], never)
	case errors.Is(err, unix.EPROTOTYPE):
		return spec.Fail(spec.Unsupported, spec.SideLocal, "RDS over RDMA works only in the host's first network namespace, and this process is in another.").
			WithFix("Run it with the host's network (--network host, or hostNetwork: true), or set rds_transport to tcp.")
	case errors.Is(err, rdssock.ErrAddress) && c.Transport == rdssock.Any:
		return spec.Fail(spec.NoDevice, spec.SideLocal, "No RDS transport serves %s: it is not the host's, or on no RDMA port. Check source and peer_address.", c.Local)
	case errors.Is(err, rdssock.ErrAddress):
		return spec.Fail(spec.NoDevice, spec.SideLocal, "rds_%s does not serve %s. Check source, peer_address and rds_transport.", names[c.Transport], c.Local)
	case errors.Is(err, rdssock.ErrUnknownKernel):
		return spec.Fail(spec.Unsupported, spec.SideLocal, "This kernel does not tell which transport an RDS socket uses. Use a later one.")
	case errors.Is(err, unix.EAFNOSUPPORT), errors.Is(err, unix.EPERM), errors.Is(err, unix.EACCES):
		return spec.Fail(spec.Unsupported, spec.SideLocal, "RDS is loaded, and the process may not use it (%v). Allow AF_RDS in its sandbox, such as the unit's RestrictAddressFamilies.", err)
	}
	return failures.From(err)
}
