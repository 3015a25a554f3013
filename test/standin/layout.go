package standin

import "sync/atomic"

// These types mirror the front of the fabric's shared memory, as c/shared.h
// lays it out. The C build fails if the sizes differ.

const (
	maxHosts     = 128
	maxDevices   = 256
	maxPorts     = 256
	maxGIDs      = 256
	maxPKeys     = 128
	maxCalls     = 48
	maxEvents    = 256
	maxProcesses = 512
	maxTallies   = 1 << 20
	maxWR        = 16384
	maxSGE       = 4
	objectKinds  = 8

	// The file is sparse: a window for the tables, and one for each process's registered memory.
	fileBytes = (maxProcesses + 1) << 48
)

type sharedGID struct {
	raw                             [16]byte
	valid, typ, prefixBits, ifindex uint32
}

type faultSettings struct {
	dropAll, dropPPM, dropOver, dropLabel, dropQP    uint32
	duplicatePPM, latePPM, corruptPPM                uint32
	corruptAt                                        int32
	status, skip, paused, dropUDPPort, dropNotECT, _ uint32
	onlyFrom                                         [mostSenders]uint16
}

type sharedLane struct {
	active atomic.Uint32
	faultSettings
	delay, lateBy, hold int64
	seen, dropped       atomic.Uint64
	_                   [8]uint64
}

type sharedPort struct {
	state, linkLayer, lid, grhRequired, mtu, width, speed, network, gidLen, pkeyLen uint32

	byteCost        uint64
	smLID, disabled uint32
	_               uint64
	pkeys           [maxPKeys]uint16
	gids            [maxGIDs]sharedGID
	lanes           [2]sharedLane
}

type deviceSettings struct {
	name [64]byte
	path [256]byte

	host, ports, iwarp, qpTypes, vendor, part, maxInline, maxReadAtomic, maxWR      uint32
	atomics, bigEndianAtomics, extendedCQ, udFlowLabels, multicast, hns, congestion uint32
	maxSGE, clampsInline, forgetsErrno, signalledOnly                               uint32
	oneUDPPort, lastByteFirst, refusesStampedQP, ignoresStaticRate, unlisted, _     uint32
	guid, clockKHz, clockMask, clockStart                                           uint64
}

type sharedEvent struct{ typ, port uint32 }

type sharedDevice struct {
	deviceSettings
	life, eventCount atomic.Uint32
	_                [6]uint64
	events           [maxEvents]sharedEvent
	port             [maxPorts]sharedPort
}

type sharedCall struct {
	name                 [32]byte
	hang, hanging, errno atomic.Uint32
	_                    uint32
	count                atomic.Uint64
}

type sharedHost struct {
	gated           atomic.Int32
	_               uint32
	maxRegistration atomic.Uint64
	unreleased      [objectKinds]atomic.Uint32
	_               [2]uint64
	calls           [maxCalls]sharedCall
}

type sharedProcess struct {
	lifeOwner atomic.Uint32
	_         [15]uint32
	doorbell  atomic.Uint32
	_         uint32 // pid
	host      atomic.Uint32
	_         [3]uint32
	live      [objectKinds]atomic.Uint32
	_         uint64
}

func (p *sharedProcess) alive() bool {
	const threadID = 0x3fffffff // the part of a robust futex that the kernel clears at death
	return p.lifeOwner.Load()&threadID != 0
}

type sharedTally struct {
	posts                                         [8]atomic.Uint64
	inlined, signalled, longestList, mostInFlight atomic.Uint64
	bytes, receives, mostReceives, arms           atomic.Uint64
	cpus                                          [16]atomic.Uint64
}

type shared struct {
	id                      uint64
	oneWay                  int64
	timingOnly, tscIsStable uint32
	generation, devices     atomic.Uint32
	_                       [12]uint64
	host                    [maxHosts]sharedHost
	process                 [maxProcesses]sharedProcess
	device                  [maxDevices]sharedDevice
	tally                   [maxTallies]sharedTally
}

func flag(set bool) uint32 {
	if set {
		return 1
	}
	return 0
}
