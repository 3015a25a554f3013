package standin

import (
	"math"
	"slices"
	"sync"
	"syscall"
	"time"
)

// Direction is one way through a port.
type Direction int

// The directions, as the port's own host sees them.
const (
	Out Direction = iota
	In
)

// Faults is what happens to the messages that pass one way through a port. The zero value is none.
//
// A share is from 0 to 1 and is exact: 0.05 picks one message of each 20, at a scattered but
// repeatable place among them. RC sends a dropped message again after its timeout. Its
// acknowledgements are spared by shares, and meet the other drops and Delay.
type Faults struct {
	// After spares this many messages first.
	After int
	// OnlyFrom, In, spares the messages of all other LIDs, as a bad link between two switches does. It ends at the first 0.
	OnlyFrom [mostSenders]uint16

	DropAll       bool
	DropShare     float64
	DropOver      int    // packets with more payload than this; a packet is at most one MTU
	DropFlowLabel uint32 // datagrams have none if their sender's device lacks UDFlowLabels
	DropSourceQP  uint32
	// DropUDPPort is a source port, by which switches choose a path. It follows from the flow label, or else from the QP.
	DropUDPPort uint16
	// DropNotECT plays a congested switch, which drops the datagrams that it cannot mark with ECN.
	DropNotECT bool

	Delay     time.Duration // for every message
	LateShare float64
	LateBy    time.Duration // on top of Delay; later datagrams overtake a late one

	DuplicateShare float64 // of datagrams
	CorruptShare   float64 // of payloads, replies to reads and atomics included: one byte changes
	CorruptAt      int     // that byte's offset, modulo the length; -1 is the last

	// Status is an enum ibv_wc_status. Out, sends complete with it; In, receives do.
	Status int
	// Paused, Out, holds back the sends of these priorities, as lasting PFC pause does: they neither
	// leave nor complete until the fault is mended. A priority is the DSCP over 8, or without one the service level.
	Paused Priorities
	// HoldReceives, In, shows receive completions this long after their timestamps.
	HoldReceives time.Duration
}

const mostSenders = 12

// Priorities has a bit for each of the eight.
type Priorities uint8

// AllPriorities pauses the whole link.
const AllPriorities Priorities = 0xff

// Priority returns the set of one.
func Priority(n int) Priorities { return 1 << n }

func perMillion(share float64) uint32 {
	require(share >= 0 && share <= 1, "%v is not a share", share)
	return uint32(math.Round(share * 1e6))
}

// SetFaults replaces the faults of one direction, and starts its counts again.
func (l *Link) SetFaults(direction Direction, faults Faults) {
	f, lane := l.adapter.host.fabric, &l.shared.lanes[direction]
	f.mu.Lock()
	defer f.mu.Unlock()
	lane.seen.Store(0)
	lane.dropped.Store(0)
	lane.faultSettings = faultSettings{
		dropAll: flag(faults.DropAll), dropPPM: perMillion(faults.DropShare), dropOver: uint32(faults.DropOver),
		dropLabel: faults.DropFlowLabel, dropQP: faults.DropSourceQP, dropUDPPort: uint32(faults.DropUDPPort), dropNotECT: flag(faults.DropNotECT),
		duplicatePPM: perMillion(faults.DuplicateShare), latePPM: perMillion(faults.LateShare),
		corruptPPM: perMillion(faults.CorruptShare), corruptAt: int32(faults.CorruptAt),
		status: uint32(faults.Status), skip: uint32(faults.After), paused: uint32(faults.Paused), onlyFrom: faults.OnlyFrom,
	}
	lane.delay, lane.lateBy, lane.hold = picoseconds(faults.Delay), picoseconds(faults.LateBy), picoseconds(faults.HoldReceives)
	lane.active.Store(flag(faults != Faults{}))
}

// Dropped is how many messages the faults of one direction have dropped since they were set.
func (l *Link) Dropped(direction Direction) int { return int(l.shared.lanes[direction].dropped.Load()) }

// Call names a verbs call. An extended form goes by its plain one's name.
type Call string

// The calls that can be counted, hung and failed.
const (
	GetDeviceList      Call = "ibv_get_device_list"
	OpenDevice         Call = "ibv_open_device"
	CloseDevice        Call = "ibv_close_device"
	QueryDevice        Call = "ibv_query_device"
	QueryPort          Call = "ibv_query_port"
	QueryGID           Call = "ibv_query_gid"
	QueryGIDEx         Call = "_ibv_query_gid_ex"
	QueryGIDTable      Call = "_ibv_query_gid_table"
	QueryPKey          Call = "ibv_query_pkey"
	AllocPD            Call = "ibv_alloc_pd"
	DeallocPD          Call = "ibv_dealloc_pd"
	RegMR              Call = "ibv_reg_mr"
	DeregMR            Call = "ibv_dereg_mr"
	CreateCompChannel  Call = "ibv_create_comp_channel"
	DestroyCompChannel Call = "ibv_destroy_comp_channel"
	CreateCQ           Call = "ibv_create_cq"
	DestroyCQ          Call = "ibv_destroy_cq"
	CreateQP           Call = "ibv_create_qp"
	ModifyQP           Call = "ibv_modify_qp"
	QueryQP            Call = "ibv_query_qp"
	DestroyQP          Call = "ibv_destroy_qp"
	CreateSRQ          Call = "ibv_create_srq"
	DestroySRQ         Call = "ibv_destroy_srq"
	CreateAH           Call = "ibv_create_ah"
	DestroyAH          Call = "ibv_destroy_ah"
	AttachMcast        Call = "ibv_attach_mcast"
	DetachMcast        Call = "ibv_detach_mcast"
)

// The data path's calls can be hung and failed. Records counts them, and Calls does not.
const (
	PostSend    Call = "ibv_post_send"
	PostRecv    Call = "ibv_post_recv"
	PostSRQRecv Call = "ibv_post_srq_recv"
	PollCQ      Call = "ibv_poll_cq"
	ReqNotifyCQ Call = "ibv_req_notify_cq"
)

var (
	dataPathCalls = []Call{PollCQ, PostSend, PostRecv, PostSRQRecv, ReqNotifyCQ}
	calls         = append(slices.Clone(dataPathCalls),
		GetDeviceList, OpenDevice, CloseDevice, QueryDevice, QueryPort, QueryGID, QueryGIDEx, QueryGIDTable, QueryPKey,
		AllocPD, DeallocPD, RegMR, DeregMR, CreateCompChannel, DestroyCompChannel, CreateCQ, DestroyCQ,
		CreateQP, ModifyQP, QueryQP, DestroyQP, CreateSRQ, DestroySRQ, CreateAH, DestroyAH, AttachMcast, DetachMcast)
)

func (h *Host) call(name Call) *sharedCall {
	i := slices.Index(calls, name)
	require(i >= 0, "no call %s", name)
	return &h.shared.calls[i]
}

// Hang blocks the call in all of the host's processes until release is called.
func (h *Host) Hang(name Call) (release func()) {
	call := h.call(name)
	call.hang.Add(1)
	h.shared.gated.Add(1)
	return sync.OnceFunc(func() {
		call.hang.Add(math.MaxUint32)
		h.shared.gated.Add(-1)
	})
}

// Hanging is how many threads have entered the hung call and not left it.
func (h *Host) Hanging(name Call) int { return int(h.call(name).hanging.Load()) }

// Fail makes the call return errno until restore is called. ETIMEDOUT from ModifyQP or CreateAH
// plays a neighbour that does not resolve.
func (h *Host) Fail(name Call, errno syscall.Errno) (restore func()) {
	call := h.call(name)
	call.errno.Store(uint32(errno))
	h.shared.gated.Add(1)
	return sync.OnceFunc(func() {
		call.errno.Store(0)
		h.shared.gated.Add(-1)
	})
}

// LimitRegistration fails each registration of more than bytes with ENOMEM. Zero lifts the limit.
func (h *Host) LimitRegistration(bytes int) { h.shared.maxRegistration.Store(uint64(bytes)) }
