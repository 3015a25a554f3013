// Package dataport holds the rules for a data path that runs between IP addresses to a port that
// the responder listens on: which address and port those may be, and whose fault it is when they fail.
package dataport

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/internal/netif"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Offer is what an initiator tells the responder.
type Offer struct {
	// Address is the one that it will dial. It has no zone, which means nothing on another host.
	Address netip.Addr `json:"address"`
}

// Answer is what the responder replies.
type Answer struct {
	Port uint16 `json:"port"`
}

// Source returns the address from which this host reaches remote. It sends nothing.
func Source(remote netip.Addr) (netip.Addr, error) {
	source, err := netif.Source(remote)
	if err != nil {
		if errno, _ := errors.AsType[unix.Errno](err); noRoute(errno) {
			return netip.Addr{}, spec.Fail(spec.NoPath, spec.SideLocal, "There is no route to %s (%v). Add one, or give another peer_address.", remote, errno)
		}
		return netip.Addr{}, failures.From(fmt.Errorf("find the route to %s: %w", remote, err))
	}
	return source, nil
}

// noRoute includes what the kernel says of blackhole and prohibit routes, and of a missing address family.
func noRoute(errno unix.Errno) bool {
	switch errno {
	case unix.ENETUNREACH, unix.EHOSTUNREACH, unix.EINVAL, unix.EACCES, unix.EADDRNOTAVAIL, unix.EAFNOSUPPORT:
		return true
	}
	return false
}

// Own checks that the initiator of job can reach this host at addr, and returns it with its zone here.
func Own(job session.Job, addr netip.Addr) (netip.Addr, error) {
	addr = addr.Unmap().WithZone("")
	switch {
	case !addr.IsValid():
		return addr, failures.Malformed("address")
	case addr == job.Local.Unmap().WithZone(""):
		return job.Local.Unmap(), nil
	case addr.IsLoopback():
		if job.Remote.IsLoopback() || job.Remote == job.Local {
			return addr, nil
		}
		return addr, spec.Fail(spec.NoDevice, spec.SideLocal, "%s is a loopback address, which another host cannot reach. Set peer_address to one of the peer's own.", addr)
	}
	holder, err := netif.Holder(addr)
	switch {
	case err != nil:
		return addr, failures.From(err)
	case holder == "":
		return addr, spec.Fail(spec.NoDevice, spec.SideLocal, "%s is not an address of the peer. Set peer_address to one of its own: the data path does not follow address translation.", addr)
	case addr.Is6() && addr.IsLinkLocalUnicast():
		return addr.WithZone(holder), nil
	}
	return addr, nil
}

// Listen calls listen with one port of the range after another, for as long as it fails with
// EADDRINUSE. For the zero range, the port is 0.
func Listen[T any](ports spec.PortRange, listen func(port uint16) (T, error)) (T, error) {
	var none T
	count := max(int(ports.Last)-int(ports.First)+1, 1)
	start := rand.IntN(count)
	for i := range count {
		port := ports.First + uint16((start+i)%count)
		listener, err := listen(port)
		switch {
		case err == nil:
			return listener, nil
		case errors.Is(err, unix.EACCES) && port != 0:
			return none, spec.Fail(spec.Resources, spec.SideLocal, "Listening on port %d is not permitted. Set data_ports to ports from 1024 up.", port)
		case !errors.Is(err, unix.EADDRINUSE):
			return none, failures.From(err)
		}
	}
	if ports.First == 0 {
		return none, spec.Fail(spec.Resources, spec.SideLocal, "No port is free to listen on. Set data_ports, or widen net.ipv4.ip_local_port_range.")
	}
	return none, spec.Fail(spec.Busy, spec.SideLocal, "Every port of data_ports (%d-%d) is in use. Try again when a test ends, or widen the range.",
		ports.First, ports.Last)
}

// Destination returns where an initiator connects, given the responder's answer.
func Destination(addr netip.Addr, answer []byte) (netip.AddrPort, error) {
	a, err := session.Decode[Answer](answer)
	if err != nil {
		return netip.AddrPort{}, err
	}
	if a.Port == 0 {
		return netip.AddrPort{}, failures.Malformed("port")
	}
	return netip.AddrPortFrom(addr, a.Port), nil
}

const firewalls = "Set data_ports on the peer, and let that range through the firewalls of both hosts and between them."

// Silent is the failure of a TCP connection to which nothing came back.
func Silent(to netip.AddrPort) *spec.Failure {
	return spec.Fail(spec.NoAnswer, spec.SidePath, "The peer's exporter answers, but the data path to %s is silent. %s If it is open, look for an MTU that differs along the path.", to, firewalls)
}

// Refused is the failure of a TCP connection that something on the way turned down.
func Refused(to netip.AddrPort, cause error) *spec.Failure {
	return spec.Fail(spec.NoPath, spec.SidePath, "The peer's exporter listens on %s, but connecting there failed (%v). %s", to, cause, firewalls)
}
