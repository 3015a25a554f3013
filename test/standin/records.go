package standin

import (
	"bytes"
	"encoding/json"
	"net/netip"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
)

// Records is all that a host's processes have given the device, oldest first, whether or not it still exists.
type Records struct {
	QPs      []QP //nolint:revive // the plural of QP, not queries a second
	AHs      []AH
	MRs      []MR
	CQs      []CQ
	SRQs     []SRQ
	Refusals []Refusal
}

// Object is what every record has. Fields such as PD and SendCQ hold another object's ID.
type Object struct {
	ID     int // unique on the fabric, and rising
	PID    int
	Device string
}

// Access has the bits of enum ibv_access_flags.
type Access uint32

// The kinds of access.
const (
	LocalWrite Access = 1 << iota
	RemoteWrite
	RemoteRead
	RemoteAtomic
	// RelaxedOrdering is no right, but a way to use PCIe.
	RelaxedOrdering Access = 1 << 20
)

// Opcode has the values of enum ibv_wr_opcode.
type Opcode int

// The opcodes.
const (
	Write Opcode = iota
	WriteWithImm
	Send
	SendWithImm
	Read
	CompareSwap
	FetchAdd
)

// QPState has the values of enum ibv_qp_state.
type QPState int

// The states that a program can ask for.
const (
	QPReset QPState = 0
	QPInit  QPState = 1
	QPRTR   QPState = 2
	QPRTS   QPState = 3
	QPError QPState = 6
)

// Path is a struct ibv_ah_attr.
type Path struct {
	Port, DLID, ServiceLevel, StaticRate        int
	Global                                      bool
	DGID                                        netip.Addr // IPv4 is mapped, as in a GID
	GIDIndex, FlowLabel, HopLimit, TrafficClass int
}

// Attributes are a QP's, as modify_qp has set them. MTU is in bytes.
type Attributes struct {
	State                                      QPState
	Port, PKeyIndex, MTU                       int
	QKey, DestQP, RecvPSN, SendPSN             uint32
	Access                                     Access
	MaxReadAtomic, MaxDestReadAtomic           int
	MinRNRTimer, Timeout, RetryCount, RNRRetry int
	Path                                       Path
}

// Modification is one successful modify_qp: its mask, and all attributes after it.
type Modification struct {
	Mask int
	Attributes
}

// Group is a multicast group that a QP attached to.
type Group struct {
	GID netip.Addr
	LID int
}

// Stats count what was posted on a QP.
type Stats struct {
	Posts             map[Opcode]int
	Inline, Signalled int
	LongestList       int
	MostInFlight      int // sends posted and not yet covered by a polled completion
	Bytes             int64
	Receives          int
	MostReceives      int   // posted and not yet polled
	CPUs              []int // on which sends were posted
}

// QP is a queue pair. Its Attributes are those of the last modification that was not a reset.
type QP struct {
	Object
	Number                          uint32
	Type                            QPType
	PD, SendCQ, RecvCQ, SRQ         int
	MaxSendWR, MaxRecvWR, MaxInline int
	SignalAll                       bool
	Congestion                      Congestion // 0 unless hnsdv_create_qp set one
	Attributes
	Modifications []Modification
	Groups        []Group
	Stats         Stats
	Destroyed     bool
}

// AH is an address handle.
type AH struct {
	Object
	PD   int
	Path Path
}

// MR is a memory region.
type MR struct {
	Object
	PD, Size int
	Access   Access
	Key      uint32
	// GPU is dmabuf or peermem for a GPU's memory, and else empty. Dirty says that such memory was not zeroed.
	GPU   string
	Dirty bool
}

// CQ is a completion queue.
type CQ struct {
	Object
	Size                          int
	Channel, Extended, Timestamps bool
	Armed                         int // times
}

// SRQ is a shared receive queue.
type SRQ struct {
	Object
	PD, MaxWR              int
	Receives, MostReceives int
}

// Refusal is a call that the device turned down, with a reason that a real one would not give.
type Refusal struct {
	PID   int
	Call  Call
	Errno syscall.Errno
	Why   string
}

// logLine is one line that c/record.c wrote. Exactly one field is set.
type logLine struct {
	QP      *QP
	AH      *AH
	MR      *MR
	CQ      *CQ
	SRQ     *SRQ
	Refusal *Refusal
	Modify  *struct {
		Object
		Modification
	}
	Attach *struct {
		Object
		Group
	}
	Destroyed *Object
}

// Records reads the host's records. It works while processes run and after they end.
func (h *Host) Records() Records {
	log, err := os.ReadFile(h.logPath())
	must(err)
	var r Records
	qps := map[int]int{} // from ID to index
	tally := func(o Object) *sharedTally { return &h.fabric.shared.tally[o.ID%maxTallies] }
	for text := range bytes.Lines(log[:bytes.LastIndexByte(log, '\n')+1]) {
		var line logLine
		must(json.Unmarshal(text, &line))
		switch {
		case line.QP != nil:
			line.QP.Stats = tally(line.QP.Object).stats()
			qps[line.QP.ID] = len(r.QPs)
			r.QPs = append(r.QPs, *line.QP)
		case line.Modify != nil:
			qp := &r.QPs[qps[line.Modify.ID]]
			qp.Modifications = append(qp.Modifications, line.Modify.Modification)
			if line.Modify.State != QPReset {
				qp.Attributes = line.Modify.Attributes
			}
		case line.Attach != nil:
			qp := &r.QPs[qps[line.Attach.ID]]
			qp.Groups = append(qp.Groups, line.Attach.Group)
		case line.Destroyed != nil:
			r.QPs[qps[line.Destroyed.ID]].Destroyed = true
		case line.AH != nil:
			r.AHs = append(r.AHs, *line.AH)
		case line.MR != nil:
			r.MRs = append(r.MRs, *line.MR)
		case line.CQ != nil:
			line.CQ.Armed = int(tally(line.CQ.Object).arms.Load())
			r.CQs = append(r.CQs, *line.CQ)
		case line.SRQ != nil:
			stats := tally(line.SRQ.Object).stats()
			line.SRQ.Receives, line.SRQ.MostReceives = stats.Receives, stats.MostReceives
			r.SRQs = append(r.SRQs, *line.SRQ)
		case line.Refusal != nil:
			r.Refusals = append(r.Refusals, *line.Refusal)
		}
	}
	return r
}

func (t *sharedTally) stats() Stats {
	s := Stats{
		Posts: map[Opcode]int{}, Inline: int(t.inlined.Load()), Signalled: int(t.signalled.Load()),
		LongestList: int(t.longestList.Load()), MostInFlight: int(t.mostInFlight.Load()), Bytes: int64(t.bytes.Load()),
		Receives: int(t.receives.Load()), MostReceives: int(t.mostReceives.Load()),
	}
	for opcode := range t.posts {
		if n := t.posts[opcode].Load(); n > 0 {
			s.Posts[Opcode(opcode)] = int(n)
		}
	}
	for cpu := range 64 * len(t.cpus) {
		if t.cpus[cpu/64].Load()>>(cpu%64)&1 != 0 {
			s.CPUs = append(s.CPUs, cpu)
		}
	}
	return s
}

// Calls is how often the host's processes have made these calls, together.
func (h *Host) Calls(names ...Call) int {
	total := 0
	for _, name := range names {
		require(!slices.Contains(dataPathCalls, name), "%s is not counted: see Records", name)
		total += int(h.call(name).count.Load())
	}
	return total
}

// Counts is a number of objects of each kind.
type Counts struct {
	QPs, AHs, SRQs, MRs, CQs, Channels, PDs, Contexts int //nolint:revive // QPs is the plural of QP
}

func (c *Counts) add(kinds *[objectKinds]atomic.Uint32) {
	for i, count := range []*int{&c.QPs, &c.AHs, &c.SRQs, &c.MRs, &c.CQs, &c.Channels, &c.PDs, &c.Contexts} {
		*count += int(kinds[i].Load())
	}
}

// Live counts the objects that the host's running processes hold.
func (h *Host) Live() Counts {
	var counts Counts
	for i := range h.fabric.shared.process {
		if p := &h.fabric.shared.process[i]; p.alive() && int(p.host.Load()) == h.index {
			counts.add(&p.live)
		}
	}
	return counts
}

// Unreleased is Live plus the objects that processes still held when they ended.
func (h *Host) Unreleased() Counts {
	var counts Counts
	counts.add(&h.shared.unreleased)
	return counts
}
