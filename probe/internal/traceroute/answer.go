package traceroute

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"golang.org/x/net/icmp"
	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
	"github.com/fabric-exporter/fabric_exporter/internal/printable"
)

// readAnswers empties the error queue, within a bound, and puts each router in its place.
func (s *socket) readAnswers() {
	const largestAnswer = 1280
	quoted, control := make([]byte, largestAnswer), make([]byte, 256)
	for range 2 * paths.MostHops {
		size, controlSize, _, _, err := unix.Recvmsg(s.fd, quoted, control, unix.MSG_ERRQUEUE)
		if err != nil {
			return
		}
		messages, _ := unix.ParseSocketControlMessage(control[:controlSize]) // the kernel wrote them
		for _, m := range messages {
			if hop, ok := s.family().parse(m.Data, quoted[:size]); ok {
				s.place(hop, quoted[:size])
			}
		}
	}
}

// place finds the packet that a router has answered. One that quotes too little of it is
// believed only while no earlier packet is unanswered, or a late answer would be put at the wrong hop.
func (s *socket) place(hop paths.Hop, quoted []byte) {
	last := len(s.hops) - 1
	if len(quoted) <= numberAt || quoted[0] == 0 { // an extension comes after zeros that stand in for the quote
		if slices.Index(s.hops, paths.Gap) == last {
			s.hops[last] = hop
		}
		return
	}
	if at := int(quoted[numberAt]) - 1; binary.BigEndian.Uint16(quoted[nonceAt:]) == s.nonce && at >= 0 && at <= last {
		s.hops[at] = hop
	}
}

// parse reads a struct sock_extended_err, which the sender's address follows. Only "time exceeded" names a hop.
func (f *family) parse(message, quoted []byte) (paths.Hop, bool) {
	const originAt, typeAt, extensionAt, flagsAt, senderAt = 4, 5, 12, 14, 16
	addressAt, length := senderAt+4, 4
	if f == &ipv6 {
		addressAt, length = senderAt+8, 16
	}
	if len(message) < addressAt+length || message[originAt] != f.origin || message[typeAt] != f.timeExceeded {
		return "", false
	}
	router, _ := netip.AddrFromSlice(message[addressAt:][:length])
	port := ""
	if at := int(binary.NativeEndian.Uint16(message[extensionAt:])); at > 0 && at < len(quoted) && message[flagsAt]&unix.SO_EE_RFC4884_FLAG_INVALID == 0 {
		port = ingressPort(quoted[at:])
	}
	return paths.NewHop(router.String(), port), true
}

// ingressPort returns the name, or else the address, that an extension of RFC 5837 gives the port by which the packet came in.
func ingressPort(extension []byte) string {
	// The library reads only whole messages, and the kernel has cut the start off this one.
	const protocolICMP, header, leastQuote, roleMask = 1, 8, 128, 0xc0
	whole := make([]byte, header+leastQuote, header+leastQuote+len(extension))
	whole[0], whole[5] = ipv4.timeExceeded, leastQuote/4
	message, err := icmp.ParseMessage(protocolICMP, append(whole, extension...))
	if err != nil {
		return ""
	}
	for _, e := range message.Body.(*icmp.TimeExceeded).Extensions {
		switch info, ok := e.(*icmp.InterfaceInfo); {
		case !ok || info.Type&roleMask != 0:
		case info.Interface != nil && info.Interface.Name != "":
			return printable.Text(info.Interface.Name)
		case info.Addr != nil:
			return info.Addr.IP.String()
		}
	}
	return ""
}
