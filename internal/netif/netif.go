// Package netif reads the IP addresses and routes of the process's network namespace. It sends nothing.
package netif

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"syscall"
)

// Address is an IP address of this host, with the length of its subnet. It has no zone.
type Address struct {
	netip.Prefix
	// Interface is the index of the interface that has it.
	Interface int
}

// Addresses lists those of every interface, up or down. It asks the kernel once: [net.Interface.Addrs]
// fetches the whole table for each interface, and a host of containers has hundreds.
func Addresses() ([]Address, error) {
	table, err := syscall.NetlinkRIB(syscall.RTM_GETADDR, syscall.AF_UNSPEC)
	if err != nil {
		return nil, fmt.Errorf("list the IP addresses: %w", err)
	}
	messages, err := syscall.ParseNetlinkMessage(table)
	if err != nil {
		return nil, fmt.Errorf("list the IP addresses: %w", err)
	}
	var all []Address
	for _, m := range messages {
		if a, ok := parseAddress(m); ok {
			all = append(all, a)
		}
	}
	return all, nil
}

func parseAddress(m syscall.NetlinkMessage) (Address, bool) {
	var header syscall.IfAddrmsg
	if _, err := binary.Decode(m.Data, binary.NativeEndian, &header); err != nil || m.Header.Type != syscall.RTM_NEWADDR {
		return Address{}, false
	}
	attributes, _ := syscall.ParseNetlinkRouteAttr(&m) // without them there is no address
	var addr netip.Addr
	for _, a := range attributes {
		// On a point-to-point link, IFA_ADDRESS is the far end's.
		if a.Attr.Type == syscall.IFA_LOCAL || (a.Attr.Type == syscall.IFA_ADDRESS && !addr.IsValid()) {
			addr, _ = netip.AddrFromSlice(a.Value)
		}
	}
	prefix := netip.PrefixFrom(addr, int(header.Prefixlen))
	return Address{Prefix: prefix, Interface: int(header.Index)}, prefix.IsValid()
}

// Prefixes is [Addresses] without the interfaces.
func Prefixes() ([]netip.Prefix, error) {
	all, err := Addresses()
	var prefixes []netip.Prefix
	for _, a := range all {
		prefixes = append(prefixes, a.Prefix)
	}
	return prefixes, err
}

// Holder names the interface that has an address, whatever its zone. The name is empty if none has.
func Holder(addr netip.Addr) (string, error) {
	all, err := Addresses()
	for _, a := range all {
		if a.Addr() != addr.Unmap().WithZone("") {
			continue
		}
		if netdev, err := net.InterfaceByIndex(a.Interface); err == nil { // it may have gone since
			return netdev.Name, nil
		}
	}
	return "", err
}

// Source returns the address from which this host reaches remote. Connecting a UDP socket only looks up the route.
func Source(remote netip.Addr) (netip.Addr, error) {
	const anyPort = 9
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(remote, anyPort)))
	if err != nil {
		return netip.Addr{}, err
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap(), nil
}
