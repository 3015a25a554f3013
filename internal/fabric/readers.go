package fabric

import (
	"net/netip"
	"slices"
	"time"
)

// readerStall is how long a full RDS socket may go unread before its reader counts as stalled.
const readerStall = 20 * time.Second

// StalledReader is an RDS socket whose receive buffer is full and is not being read. The kernel
// holds back every sender to its port, on any host, with ENOBUFS.
type StalledReader struct {
	Address netip.Addr `json:"address"`
	Port    uint16     `json:"port"`
	// Since is when it was first seen full.
	Since       time.Time `json:"since"`
	QueuedBytes uint64    `json:"queued_bytes"`
	// PID and Process are set where this user may see them.
	PID     int    `json:"pid,omitempty"`
	Process string `json:"process,omitempty"`
}

// FullSocket is an RDS socket whose receive buffer is full now.
type FullSocket struct {
	Bound       netip.AddrPort
	QueuedBytes uint64
	// Oldest identifies the message that has waited longest. It changes when the reader takes one.
	Oldest OldestMessage
}

// OldestMessage identifies a queued message.
type OldestMessage struct {
	From     netip.AddrPort
	Sequence uint64
}

// ReaderJudge tells a reader that has stopped from one that is merely slow. The zero value is ready.
type ReaderJudge struct {
	unread map[netip.AddrPort]unreadSince
}

type unreadSince struct {
	oldest OldestMessage
	since  time.Time
}

// Judge takes all sockets that are full now, and returns those that have stalled, in order of address.
func (j *ReaderJudge) Judge(full []FullSocket, now time.Time) (stalled []StalledReader) {
	unread := make(map[netip.AddrPort]unreadSince, len(full))
	for _, s := range full {
		u, known := j.unread[s.Bound]
		if !known || u.oldest != s.Oldest {
			u = unreadSince{s.Oldest, now}
		}
		unread[s.Bound] = u
		if now.Sub(u.since) >= readerStall {
			stalled = append(stalled, StalledReader{Address: s.Bound.Addr(), Port: s.Bound.Port(), Since: u.since, QueuedBytes: s.QueuedBytes})
		}
	}
	j.unread = unread
	slices.SortFunc(stalled, func(a, b StalledReader) int {
		return netip.AddrPortFrom(a.Address, a.Port).Compare(netip.AddrPortFrom(b.Address, b.Port))
	})
	return stalled
}
