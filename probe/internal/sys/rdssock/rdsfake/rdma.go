package rdsfake

import (
	"bytes"
	"encoding/binary"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	flagWrite   = 0x01
	flagFence   = 0x02
	flagUseOnce = 0x08
	flagNotify  = 0x20

	remoteError = 1
)

type region struct {
	memory []byte
	once   bool
}

type transfer struct {
	cookie, offset, bytes, flags, tag uint64
	local                             [][]byte
}

type completion struct {
	tag    uint64
	status int32
}

func word(b []byte, index int) uint64 { return binary.NativeEndian.Uint64(b[8*index:]) }

func putControl(b []byte, level int, kind int32, data []byte) int {
	header := unix.Cmsghdr{Level: int32(level), Type: kind}
	header.SetLen(unix.CmsgLen(len(data)))
	copy(b, unsafe.Slice((*byte)(unsafe.Pointer(&header)), unix.SizeofCmsghdr))
	copy(b[unix.CmsgLen(0):], data)
	return unix.CmsgSpace(len(data))
}

func (s *socket) attach(m *message, control []byte) (err error) {
	if len(control) == 0 {
		return nil
	}
	parsed, err := unix.ParseSocketControlMessage(control)
	if err != nil || len(parsed) != 1 || int(parsed[0].Header.Level) != s.host.Modules.Level {
		return unix.EINVAL
	}
	switch kind, data := parsed[0].Header.Type, parsed[0].Data; {
	case kind == 1 && len(data) == 56:
		m.transfer, err = s.parseTransfer(data)
	case kind == 2 && len(data) == 8 && s.regions[word(data, 0)].memory != nil:
		m.cookie = word(data, 0)
	case kind == 3 && len(data) == 32:
		if !s.host.UEK && time.Now().Before(s.host.net.line(s.addr.Addr(), m.to.Addr()).up) {
			return unix.EAGAIN
		}
		s.host.stats.Mapped++
		m.cookie, err = s.addRegion(data)
	default:
		err = unix.EINVAL
	}
	return err
}

func (s *socket) addRegion(args []byte) (uint64, error) {
	h := s.host
	memory, result := h.pin(word(args, 0), word(args, 1)), h.pin(word(args, 2), 8)
	switch {
	case memory == nil || result == nil:
		return 0, unix.EFAULT
	case int(word(args, 0)%4096)+len(memory) > 1<<20:
		return 0, unix.EMSGSIZE
	}
	h.nextAddr++
	s.regions[h.nextAddr] = region{memory, word(args, 3)&flagUseOnce != 0}
	binary.NativeEndian.PutUint64(result, h.nextAddr)
	return h.nextAddr, nil
}

func (s *socket) register(args []byte) error {
	switch {
	case len(args) != 160:
		return unix.EINVAL
	case !s.host.UEK || s.transport != overRDMA:
		return unix.EOPNOTSUPP
	}
	s.host.stats.Registered++
	_, err := s.addRegion(args[128:])
	return err
}

func (s *socket) free(args []byte) error {
	if len(args) != 16 || s.regions[word(args, 0)].memory == nil {
		return unix.EINVAL
	}
	s.host.stats.Freed++
	delete(s.regions, word(args, 0))
	return nil
}

func (s *socket) parseTransfer(args []byte) (*transfer, error) {
	h, count := s.host, word(args, 4)
	t := &transfer{cookie: word(args, 0), offset: word(args, 1), bytes: word(args, 2), flags: word(args, 5), tag: word(args, 6)}
	vectors, total := h.pin(word(args, 3), 16*count), 0
	if vectors == nil || count > 1024 || t.bytes > 1<<20 {
		return nil, unix.EINVAL
	}
	for i := range int(count) {
		local := h.pin(word(vectors, 2*i), word(vectors, 2*i+1))
		if total += len(local); local == nil || uint64(total) > t.bytes {
			return nil, unix.EINVAL
		}
		t.local = append(t.local, local)
	}
	h.stats.MostVectors = max(h.stats.MostVectors, int(count))
	if t.flags&flagWrite != 0 {
		h.stats.Writes++
	} else {
		h.stats.Reads++
	}
	if t.flags&flagFence != 0 {
		h.stats.Fences++
	}
	return t, nil
}

func (n *Network) move(owner *socket, t *transfer) (status int32) {
	if owner == nil || t.offset+t.bytes > uint64(len(owner.regions[t.cookie].memory)) {
		return remoteError
	}
	r := owner.regions[t.cookie]
	if r.once {
		delete(owner.regions, t.cookie)
	}
	remote := r.memory[t.offset:]
	for _, local := range t.local {
		from, to := remote[:len(local)], local
		if t.flags&flagWrite != 0 {
			from, to = to, from
		}
		moved := bytes.Clone(from)
		if n.faults.Damage != nil {
			n.faults.Damage(moved, true)
		}
		if remote = remote[len(moved):]; t.flags&(flagWrite|flagFence) == 0 && n.faults.Landing > 0 {
			n.after(n.faults.Delay+n.faults.Landing, func() { land(to, moved) })
		} else {
			copy(to, moved)
		}
	}
	return 0
}

// land writes as an adapter does, ordered with nothing that the program does.
//
//go:norace
func land(to, from []byte) {
	for i := range from { //nolint:staticcheck // the race detector sees into copy
		to[i] = from[i]
	}
}
