//go:build cgo

package ofi

import (
	"errors"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/dataport"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/libfabric"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// retryExceeded is IBV_WC_RETRY_EXC_ERR, which the verbs provider passes on as a completion's status.
const retryExceeded = 12

// check fails unless the provider can run the test.
func (e end) check() (found, error) {
	asked := found{Provider: e.query.Provider}
	if err := libfabric.Load(); err != nil {
		return asked, spec.Fail(spec.Unsupported, spec.SideLocal, "libfabric cannot be loaded (%v). Install release 1.9 or later: the package is libfabric1 or libfabric.", err)
	}
	limits, err := e.query.Find()
	switch {
	case errors.Is(err, unix.ENODATA):
		return asked, e.lacking()
	case err != nil:
		return asked, failures.From(err)
	case limits.Message < uint64(e.test.Size):
		return found{Provider: limits.Provider}, spec.Fail(spec.Unsupported, spec.SideLocal, "libfabric's %s provider takes messages of up to %s. Lower size.", limits.Provider, spec.Size(limits.Message))
	}
	return found{limits.Provider, limits.Domain, !limits.OverIP}, nil
}

// lacking finds out which part of the query the provider could not meet.
func (e end) lacking() *spec.Failure {
	q := e.query
	others := "No provider has that."
	if names := q.Providers(); len(names) > 0 {
		others = "Set provider to one that has: " + strings.Join(names, ", ") + "."
	}
	q.Queue = 0
	if limits, err := q.Find(); err == nil {
		return spec.Fail(spec.Unsupported, spec.SideLocal, "libfabric's %s provider has no queue for a depth of %d: lower it to %d. %s", q.Provider, e.test.Depth, limits.Queue-1, others)
	}
	hidden := libfabric.Hidden()
	if !e.overVerbs() {
		hidden = nil
	} else if len(hidden) > 0 {
		others = "It is not shown " + strings.Join(hidden, ", ") + ", because of exclude_devices. " + others
	}
	if q.Domain != "" {
		q.Domain = ""
		if domains := q.Domains(); len(domains) > 0 {
			return spec.Fail(spec.NoDevice, spec.SideLocal, "libfabric's %s provider has no domain %s for this path. It has %s.",
				q.Provider, e.query.Domain, strings.Join(domains, ", "))
		}
	}
	q.Source = netip.Addr{}
	if _, err := q.Find(); err == nil {
		return spec.Fail(spec.NoDevice, spec.SideLocal, "libfabric's %s provider has no device with the address %s. Set peer_address to one on the fabric. %s", q.Provider, e.query.Source, others)
	}
	what, other := "connected endpoints", q
	if q.RDM {
		what = "RDM endpoints that tell their senders apart,"
	}
	other.RDM, other.Tagged = true, true
	if _, err := other.Find(); err == nil && !q.RDM {
		others += " Or set endpoint to rdm, which this one has."
	}
	if q.Tagged {
		q.Tagged, what = false, what+" with tagged messages"
	}
	if _, err := q.Find(); err != nil && len(hidden) > 0 {
		return spec.Fail(spec.NoDevice, spec.SideLocal, "libfabric's %s provider finds no device. %s", q.Provider, others)
	} else if err != nil {
		return spec.Fail(spec.Unsupported, spec.SideLocal, "libfabric offers no %s through a provider named %s: it is not built in, finds no device, or has none. %s", what, q.Provider, others)
	}
	return spec.Fail(spec.Unsupported, spec.SideLocal, "libfabric's %s provider has no %s. %s", q.Provider, what, others)
}

// explain classifies an error of an endpoint whose listener is at addr.
func (e end) explain(err error, addr netip.AddrPort) *spec.Failure {
	failed, ok := errors.AsType[*libfabric.Error](err)
	if !ok {
		failed = &libfabric.Error{}
	}
	is := func(codes ...unix.Errno) bool { return slices.Contains(codes, failed.Code) }
	byName := e.query.RDM && !addr.IsValid()
	transfer := failed.Op == libfabric.OpCompletion || failed.Op == libfabric.OpPost
	switch {
	case failed.Op == libfabric.OpAddress:
		return failures.Malformed("address")
	case byName && (errors.Is(err, libfabric.ErrSilent) || is(unix.ETIMEDOUT, unix.EHOSTUNREACH)):
		return spec.Fail(spec.NoAnswer, spec.SidePath, "The peer's exporter answers, but libfabric's %s provider does not reach it. "+
			"Check that both domains are on one fabric, and that nothing between them filters its traffic.", e.query.Provider)
	case byName && transfer:
		return spec.Fail(spec.CompletionError, spec.SidePath, "Over libfabric's %s provider, %v. Look at the error counters of both ports.",
			e.query.Provider, err)
	case errors.Is(err, libfabric.ErrSilent), is(unix.ETIMEDOUT), e.overVerbs() && failed.Status == retryExceeded:
		if !e.overVerbs() {
			return dataport.Silent(addr)
		}
		return spec.Fail(spec.NoAnswer, spec.SidePath, "The peer's exporter answers, but the RDMA connection to %s is silent. Look for a firewall that drops RoCE's UDP port 4791, and for an MTU that differs along the path.", addr)
	case failed.Op == libfabric.OpRegister && is(unix.ENOMEM, unix.EPERM, unix.EAGAIN):
		return spec.Fail(spec.Resources, spec.SideLocal, "libfabric cannot register %s (%v). Raise the memlock limit (ulimit -l, or LimitMEMLOCK in the unit), or lower size or depth.", spec.Size(e.test.Memory()), failed.Code)
	case failed.Op == libfabric.OpQueues && is(unix.EINVAL) && e.test.Depth > 1:
		return spec.Fail(spec.Unsupported, spec.SideLocal, "libfabric's %s provider has no queue for a depth of %d (%v). Lower it.", e.query.Provider, e.test.Depth, failed.Code)
	case failed.Op == libfabric.OpQueues && is(unix.ENOMEM):
		return spec.Fail(spec.Resources, spec.SideLocal, "In libfabric, %v. Raise the memlock limit (ulimit -l, or LimitMEMLOCK in the unit), or lower depth.", err)
	case !transfer && is(unix.ECONNREFUSED, unix.EHOSTUNREACH, unix.ENETUNREACH):
		if !e.overVerbs() {
			return dataport.Refused(addr, failed.Code)
		}
		return spec.Fail(spec.NoPath, spec.SidePath, "No RDMA connection can be made to %s (%v). Check the route, and that both ports share a partition and a RoCE version.", addr, failed.Code)
	case cut(err):
		return spec.Fail(spec.CompletionError, spec.SidePath, "The connection to %s was cut before the test ended: %v. Look for a port that went down, or a firewall that resets connections.", addr, err)
	case errors.Is(err, libfabric.ErrStranger), failed.Op == libfabric.OpCompletion:
		return spec.Fail(spec.CompletionError, spec.SidePath, "On the connection to %s, %v. Look at the error counters of both ports.", addr, err)
	}
	return failures.From(err)
}

// unlessShortOfMemory returns err, unless the memlock limit explains it. ofi_rxm registers its buffers only
// when a peer connects, and where it cannot, it only stays silent.
func (e end) unlessShortOfMemory(endpoint *libfabric.Endpoint, err error) error {
	const pool = 17 * spec.MiB // of which it has one for each direction
	if err == nil || !e.query.RDM || !e.overVerbs() || endpoint.CanRegister(int(pool)) == nil {
		return err
	}
	return spec.Fail(spec.Resources, spec.SideLocal, "libfabric's ofi_rxm cannot register its buffers. "+
		"Raise the memlock limit (ulimit -l, or LimitMEMLOCK in the unit) to 64 MiB or more.")
}

// cut reports whether the connection ended from the other side.
func cut(err error) bool {
	for _, sign := range []error{libfabric.ErrClosed, unix.ECANCELED, unix.ENOTCONN, unix.ECONNRESET, unix.ECONNABORTED, unix.EPIPE, unix.ESHUTDOWN} {
		if errors.Is(err, sign) {
			return true
		}
	}
	return false
}

func corrupt(message uint64) *spec.Failure {
	return spec.Fail(spec.Corrupt, spec.SidePath,
		"The payload of message %d arrived corrupted. Suspect memory, an adapter, or a device that rewrites packets.", message)
}
