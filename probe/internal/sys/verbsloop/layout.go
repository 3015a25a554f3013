// Package verbsloop runs the timed loops of the verbs tests, in C. engine.h describes their protocol.
package verbsloop

import "github.com/fabric-exporter/fabric_exporter/probe/spec"

// Shape is what both ends of a test must agree on, besides the Spec.
type Shape struct {
	Size int `json:"size"`
	// Depth is the messages in flight on each QP, and Window the receives that are kept posted for them.
	Depth  int `json:"depth"`
	Window int `json:"window"`
}

// Work is one end of a test.
type Work struct {
	Spec spec.Spec
	Shape
	Initiator bool
	// OnGPU keeps this end's payloads in a region of their own, which the processor does not touch.
	OnGPU bool
	// What this end's adapter cannot do: scatter a receive, and send without a completion.
	OneSegment, SignalsAll bool
}

// These match engine.h.
const (
	// ControlDepth is what control messages add to a send queue.
	ControlDepth = 8
	controlRoom  = 32
	receiveHead  = 128

	grhSize   = 40
	cacheLine = 64
)

// Lanes returns the number of QPs.
func (w Work) Lanes() int { return w.Spec.QPs.Or(1) }

func (w Work) stream() bool { return w.Spec.Test.Bandwidth() }

// Sends reports whether the test sends messages.
func (w Work) Sends() bool { return w.Spec.Test == spec.SendLat || w.Spec.Test == spec.SendBW }

// Writes reports whether it writes by RDMA.
func (w Work) Writes() bool { return w.Spec.Test == spec.WriteLat || w.Spec.Test == spec.WriteBW }

// Reads reports whether it reads by RDMA.
func (w Work) Reads() bool { return w.Spec.Test == spec.ReadLat || w.Spec.Test == spec.ReadBW }

// Atomics reports whether it runs atomic operations.
func (w Work) Atomics() bool { return w.Spec.Test == spec.AtomicLat || w.Spec.Test == spec.AtomicBW }

func (w Work) mutual() bool {
	return w.Spec.Bidirectional.Value || w.Spec.Test == spec.SendLat || w.Spec.Test == spec.WriteLat
}

func (w Work) leads() bool { return w.Initiator != w.Spec.Reversed.Value }

// Posts reports whether this end posts data.
func (w Work) Posts() bool { return w.leads() || w.mutual() }

// Targeted reports whether the other end does.
func (w Work) Targeted() bool { return !w.leads() || w.mutual() }

// Numbered reports whether data carries immediate data: where it can be lost, and where a write
// must be noticed so that it can be compared.
func (w Work) Numbered() bool {
	lossy := w.Spec.Transport != spec.RC
	return (w.Sends() && lossy) || (w.Spec.Test == spec.WriteBW && (lossy || w.Spec.Verify.Value))
}

// Counted reports whether data takes a receive.
func (w Work) Counted() bool { return w.Sends() || w.Numbered() }

// Dozes reports whether this end sleeps through long gaps, though it polls. It only counts the writes that an adapter
// could take by itself, and on a software device its polling would take the processor from them.
func (w Work) Dozes() bool {
	return w.Spec.Test == spec.WriteBW && w.Spec.Transport == spec.UC && !w.Posts() && !w.Spec.Events.Value
}

// SendDepth returns the length of each send queue.
func (w Work) SendDepth() int {
	if !w.Posts() {
		return ControlDepth
	}
	return w.Depth + ControlDepth
}

// Slack returns the receives that are posted for control messages.
func (w Work) Slack() int {
	if w.Spec.Verify.Value && w.Size > 256<<10 {
		return 8 // each is a whole message's worth of memory
	}
	return 16
}

// Receives returns how many receives each QP keeps posted.
func (w Work) Receives() int {
	switch {
	case w.Spec.Passive():
		return 0
	case w.Counted() && w.Targeted():
		return w.Window + w.Slack()
	}
	return w.Slack()
}

// area is slots within a region. With a stride of 0 they are all the same one.
type area struct {
	offset, stride, count int
	onGPU                 bool
}

// layout places one end's buffers. Without verify nobody reads a payload, so all messages share
// one buffer, as in perftest, and a receive keeps only its head to itself.
type layout struct {
	control, source, receives area
	header, receiveLength     int
	receiveTail               area // its count is 0 where there is none
	local, gpu                int  // bytes in all
}

func align(n int) int { return (n + cacheLine - 1) &^ (cacheLine - 1) }

func (w Work) layout() layout {
	var l layout
	place := func(size, count int, shared, payload bool) area {
		used := &l.local
		if payload && w.OnGPU {
			used = &l.gpu
		}
		a := area{*used, align(size), count, payload && w.OnGPU}
		if shared {
			a.stride, *used = 0, *used+align(size)
		} else {
			*used += a.stride * count * w.Lanes()
		}
		return a
	}
	if w.Spec.Passive() && !w.Initiator {
		return l
	}
	if !w.Spec.Passive() {
		l.control = place(controlRoom, ControlDepth, false, false)
		if w.Spec.Transport == spec.UD {
			l.header = grhSize
		}
		l.receiveLength = l.header + controlRoom
		takesData := w.Sends() && w.Targeted()
		if takesData {
			l.receiveLength = l.header + max(w.Size, controlRoom)
		}
		if w.Spec.Verify.Value || w.OneSegment || l.receiveLength <= 2*receiveHead {
			l.receives = place(l.receiveLength, w.Receives(), false, takesData)
		} else {
			l.receives = place(receiveHead, w.Receives(), false, takesData)
			l.receiveTail = place(l.receiveLength-receiveHead, 1, true, takesData)
		}
	}
	if w.Posts() {
		l.source = place(w.Size, w.Depth, !w.Spec.Verify.Value || !w.stream(), true)
	}
	return l
}

// exposed places what the other end reaches by RDMA, and returns its bytes.
func (w Work) exposed() (area, int) {
	switch {
	case w.Sends():
		return area{}, 0
	case w.Atomics():
		return area{stride: cacheLine, count: 1}, cacheLine * w.Lanes()
	case w.Spec.Test == spec.WriteBW && w.Spec.Verify.Value:
		return area{stride: align(w.Size), count: w.Window}, align(w.Size) * w.Window * w.Lanes()
	}
	return area{count: 1}, w.Size
}

// Memory returns the bytes of this end's regions: the two that only it uses, in the host and in its GPU,
// and the one that the other end reaches by RDMA. Any may be 0.
func (w Work) Memory() (local, gpu, exposed int) {
	if w.Targeted() {
		_, exposed = w.exposed()
	}
	l := w.layout()
	return l.local, l.gpu, exposed
}

// Segments returns the scatter entries of a receive.
func (w Work) Segments() int {
	if w.layout().receiveTail.count != 0 {
		return 2
	}
	return 1
}
