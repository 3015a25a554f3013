// Package paths remembers which routers each flow of a host's pings crosses, and what each flow has lately lost.
// It decides which flow to trace next. Like package fabric it does no I/O, and is told the time.
package paths

import (
	"context"
	"net/netip"
	"strings"
	"unicode"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// MostHops bounds a path. A fabric of three tiers has five.
const MostHops = 16

// Hop is where a packet enters a router or switch: "NODE", or "NODE@PORT" where the port's name is known.
// NODE is the address that a router answered from, or the GUID of an InfiniBand switch.
type Hop string

// Gap stands for a router that did not answer.
const Gap Hop = "*"

// NewHop takes a port that may be empty.
func NewHop(node, port string) Hop {
	if port = strings.Join(strings.Fields(port), "_"); port == "" {
		return Hop(node)
	}
	return Hop(node + "@" + port)
}

// Node returns the address or GUID.
func (h Hop) Node() string {
	node, _, _ := strings.Cut(string(h), "@")
	return node
}

// Port returns the name of the port, or "".
func (h Hop) Port() string {
	_, port, _ := strings.Cut(string(h), "@")
	return port
}

// OtherEnds returns the address at the other end of a link, first if the link is a /31 and then if it is a /30.
// It returns nil for a node that is not an IP address.
func OtherEnds(node string) []string {
	address, err := netip.ParseAddr(node)
	if err != nil {
		return nil
	}
	flip := func(lastBits byte) string {
		bytes := address.AsSlice()
		bytes[len(bytes)-1] ^= lastBits
		flipped, _ := netip.AddrFromSlice(bytes)
		return flipped.String()
	}
	return []string{flip(0b01), flip(0b11)}
}

// Path is the hops between two hosts, in order and separated by spaces. The empty Path is not known.
type Path string

// Join returns the Path of some hops.
func Join(hops []Hop) Path {
	words := make([]string, len(hops))
	for i, hop := range hops {
		words[i] = string(hop)
	}
	return Path(strings.Join(words, " "))
}

// Hops returns the hops in order.
func (p Path) Hops() []Hop {
	hops := make([]Hop, 0, strings.Count(string(p), " ")+1)
	for word := range strings.FieldsSeq(string(p)) {
		hops = append(hops, Hop(word))
	}
	return hops
}

// Valid reports whether a Path from a peer is within bounds, and safe to show. The empty one is.
func (p Path) Valid() bool {
	const longestHop = 128
	hops := 0
	for word := range strings.SplitSeq(string(p), " ") {
		hops++
		if word == "" || len(word) > longestHop || word[0] == '@' || hops > MostHops {
			return p == ""
		}
	}
	return !strings.ContainsFunc(string(p), func(r rune) bool { return r == unicode.ReplacementChar || !unicode.IsPrint(r) })
}

// Complete reports whether the last router answered. A trace across a dead link stops short of it.
func (p Path) Complete() bool { return p != "" && !strings.HasSuffix(" "+string(p), " "+string(Gap)) }

func (p Path) answers() (n int) {
	for word := range strings.FieldsSeq(string(p)) {
		if Hop(word) != Gap {
			n++
		}
	}
	return n
}

// contradicts reports whether two traces cannot be of the same path.
func (p Path) contradicts(other Path) bool {
	ours, theirs := p.Hops(), other.Hops()
	if len(ours) != len(theirs) {
		return true
	}
	for i, hop := range ours {
		if hop != theirs[i] && hop != Gap && theirs[i] != Gap {
			return true
		}
	}
	return false
}

// Untraced is why a flow has no path.
type Untraced string

// The reasons.
const (
	Off         Untraced = "off"                 // its host does not trace
	PeerOff     Untraced = "peer_off"            // the peer does not trace its replies
	OldPeer     Untraced = "old_peer"            // the peer runs the first release
	Pending     Untraced = "pending"             // its turn has not come yet
	NotRouted   Untraced = "not_routed"          // it crosses no router
	UnknownPort Untraced = "unknown_source_port" // the adapter does not say which UDP port it sends from
	NoAnswer    Untraced = "no_answer"           // no router answers
	NoPing      Untraced = "no_ping"             // no ping has arrived, so there are no replies
	Unstable    Untraced = "unstable"            // its traces disagree
	Failed      Untraced = "failed"              // a trace could not be sent
	NoTable     Untraced = "no_table"            // no subnet file has its route
)

var explanations = map[Untraced]string{
	Off:         "tracing is off. Set paths: {trace: true}",
	PeerOff:     "the peer does not trace its replies. Set paths: {trace: true} there",
	OldPeer:     "the peer runs the first release, which does not tell which way a ping was lost",
	Pending:     "it has not been traced yet",
	NotRouted:   "no router lies between the two ports",
	UnknownPort: "it is not known which UDP port the adapter sends from",
	NoAnswer:    "no router answers traces",
	NoPing:      "no ping has reached the peer, so it sends no replies",
	Unstable:    "its traces disagree, as with packet spraying or adaptive routing",
	Failed:      "the trace could not be sent",
	NoTable:     "no subnet file has the route. Run inventory --subnet on one host of the InfiniBand subnet",
}

// Explain returns a clause for a person, or "" for a reason that this release does not know.
func (u Untraced) Explain() string { return explanations[u] }

// Trace is the outcome of tracing one leg: a path, or why there is none. With neither, it is worth trying again soon.
type Trace struct {
	Path     Path     `json:"path,omitempty"`
	Untraced Untraced `json:"untraced,omitempty"`
}

// Leg is one direction of one flow: twice the flow's number for its pings, and one more for their replies.
// Switches hash a reply afresh, so the two take different paths.
type Leg int32

// Out returns the leg of a flow's pings.
func Out(flow int) Leg { return Leg(2 * flow) }

// Back returns the leg of a flow's replies.
func Back(flow int) Leg { return Leg(2*flow + 1) }

// Flow returns the flow's number.
func (l Leg) Flow() int { return int(l / 2) }

// IsBack reports whether it is the leg of the replies.
func (l Leg) IsBack() bool { return l%2 == 1 }

// Ends describes the pings from one port to one peer.
type Ends struct {
	spec.PortID
	Peer fabric.Endpoint `json:"peer"`
	// Flows is 1 on InfiniBand, where all flows take one path.
	Flows int `json:"flows"`
	// GUID, LID and PeerLID are set on InfiniBand.
	GUID    string `json:"guid,omitempty"`
	LID     uint16 `json:"lid,omitempty"`
	PeerLID uint16 `json:"peer_lid,omitempty"`
	// Directed says that the peer tells which way a ping was lost.
	Directed bool `json:"-"`
}

// Line is pings that are running, whose flows can be traced.
type Line interface {
	Ends() Ends
	// Trace waits for the port's turn. It may be called from any goroutine.
	Trace(context.Context, Leg) Trace
}
