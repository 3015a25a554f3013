// Package traceroute finds the routers that a RoCE v2 flow crosses. It sends plain UDP with the flow's addresses
// and ports and a rising hop limit, and reads the routers' answers from the socket's error queue. That needs no privilege.
package traceroute

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
	"github.com/fabric-exporter/fabric_exporter/internal/netif"
)

const (
	rocePort = 4791
	// answerTimeout is how long each router is waited for, before the next is asked.
	answerTimeout = 200 * time.Millisecond
	// Where the number of routers is not known, a trace ends after silentRun of them have not answered.
	silentRun = 2
)

// Flow has all that switches are known to choose a path by.
type Flow struct {
	From         netip.AddrPort
	To           netip.Addr
	TrafficClass int
	FlowLabel    uint32 // only IPv6 carries it
	// QP is the destination's, which goes into a RoCE transport header.
	QP uint32
	// Routers is how many the flow's packets cross, or 0 where that is not known.
	// The trace stops at the last, so that no stray datagram reaches an adapter.
	Routers int
}

// Run sends one packet to each router in turn. It returns the empty Path if the number of routers is not known, and none answers.
func Run(ctx context.Context, f Flow) (paths.Path, error) {
	s, err := open(f)
	if err != nil {
		return "", fmt.Errorf("trace from %s: %w", f.From, err)
	}
	defer unix.Close(s.fd)
	for !s.finished() {
		if err := errors.Join(ctx.Err(), s.askNext()); err != nil {
			return "", fmt.Errorf("trace from %s to %s: %w", f.From, f.To, err)
		}
	}
	if f.Routers == 0 && !slices.ContainsFunc(s.hops, answered) {
		s.hops = nil
	}
	return paths.Join(s.hops), nil
}

func answered(h paths.Hop) bool { return h != paths.Gap }

// socket is one trace under way.
type socket struct {
	Flow
	fd    int
	nonce uint16
	// hops has one for each packet sent so far.
	hops []paths.Hop
}

func (s *socket) finished() bool {
	n := len(s.hops)
	if s.Routers > 0 || n == paths.MostHops {
		return n >= min(s.Routers, paths.MostHops)
	}
	return n >= silentRun && !slices.ContainsFunc(s.hops[n-silentRun:], answered)
}

// family has what differs between IPv4 and IPv6.
type family struct {
	domain, level                                              int
	hopLimit, trafficClass, device, queueErrors, markExtension int
	origin, timeExceeded                                       uint8
}

var (
	ipv4 = family{unix.AF_INET, unix.SOL_IP, unix.IP_TTL, unix.IP_TOS, unix.IP_UNICAST_IF, unix.IP_RECVERR, unix.IP_RECVERR_RFC4884, unix.SO_EE_ORIGIN_ICMP, 11}
	ipv6 = family{
		unix.AF_INET6, unix.SOL_IPV6, unix.IPV6_UNICAST_HOPS, unix.IPV6_TCLASS, unix.IPV6_UNICAST_IF, unix.IPV6_RECVERR, unix.IPV6_RECVERR_RFC4884,
		unix.SO_EE_ORIGIN_ICMP6, 3,
	}
)

func (f Flow) family() *family {
	if f.To.Is4() {
		return &ipv4
	}
	return &ipv6
}

func sockaddr(addr netip.Addr, port uint16) unix.Sockaddr {
	if addr.Is4() {
		return &unix.SockaddrInet4{Addr: addr.As4(), Port: int(port)}
	}
	return &unix.SockaddrInet6{Addr: addr.As16(), Port: int(port)}
}

// open leaves the socket unconnected. A connected one has a hash of its own, which some paths go by.
func open(f Flow) (*socket, error) {
	addresses, err := netif.Addresses()
	if err != nil {
		return nil, err
	}
	own := slices.IndexFunc(addresses, func(a netif.Address) bool { return a.Addr() == f.From.Addr() })
	if own < 0 {
		return nil, errors.New("no interface has that address")
	}
	ip := f.family()
	fd, err := unix.Socket(ip.domain, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	_ = unix.SetsockoptInt(fd, ip.level, ip.markExtension, 1) // before Linux 5.9 the ports' names are not to be had
	// An adapter sends through its own interface, whichever the routing table prefers.
	device := string(binary.BigEndian.AppendUint32(nil, uint32(addresses[own].Interface)))
	err = errors.Join(
		unix.SetsockoptString(fd, ip.level, ip.device, device),
		unix.SetsockoptInt(fd, ip.level, ip.queueErrors, 1),
		unix.SetsockoptInt(fd, ip.level, ip.trafficClass, f.TrafficClass),
		unix.Bind(fd, sockaddr(f.From.Addr(), f.From.Port())))
	if ip == &ipv6 {
		err = errors.Join(err, unix.SetsockoptInt(fd, ip.level, unix.IPV6_AUTOFLOWLABEL, 0))
	}
	if err != nil {
		unix.Close(fd)
		return nil, err
	}
	return &socket{Flow: f, fd: fd, nonce: uint16(rand.Uint32())}, nil
}

// A packet is a UD send's transport headers, and a checksum that is left wrong. Its sequence number marks it as the trace's.
const (
	packetSize        = 24
	nonceAt, numberAt = 9, 11
)

func (s *socket) packet(number int) []byte {
	const udSendOnly, defaultPartition = 0x64, 0xffff
	p := make([]byte, packetSize)
	p[0], p[numberAt] = udSendOnly, byte(number)
	binary.BigEndian.PutUint16(p[2:], defaultPartition)
	binary.BigEndian.PutUint32(p[4:], s.QP)
	binary.BigEndian.PutUint16(p[nonceAt:], s.nonce)
	return p
}

// flowInfo returns the control message that sets the flow label.
func (s *socket) flowInfo() []byte {
	const ipv6FlowInfo, size = 11, 4
	if s.To.Is4() || s.FlowLabel == 0 {
		return nil
	}
	header := unix.Cmsghdr{Level: unix.SOL_IPV6, Type: ipv6FlowInfo}
	header.SetLen(unix.CmsgLen(size))
	message := make([]byte, unix.CmsgSpace(size))
	_, _ = binary.Encode(message, binary.NativeEndian, header) // it fits
	binary.BigEndian.PutUint32(message[unix.CmsgLen(0):], s.FlowLabel)
	return message
}

// askNext sends the next packet, and waits for its answer.
func (s *socket) askNext() error {
	s.hops = append(s.hops, paths.Gap)
	number, ip := len(s.hops), s.family()
	if err := unix.SetsockoptInt(s.fd, ip.level, ip.hopLimit, number); err != nil {
		return err
	}
	send := func() error { return unix.Sendmsg(s.fd, s.packet(number), s.flowInfo(), sockaddr(s.To, rocePort), 0) }
	// A late answer to an earlier packet fails one send.
	if send() != nil {
		if err := send(); err != nil {
			return err
		}
	}
	for end := time.Now().Add(answerTimeout); s.hops[number-1] == paths.Gap && time.Now().Before(end); {
		// With no event asked for, poll waits only for the error queue.
		if _, err := unix.Poll([]unix.PollFd{{Fd: int32(s.fd)}}, int(time.Until(end).Milliseconds())+1); err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
		s.readAnswers()
	}
	return nil
}
