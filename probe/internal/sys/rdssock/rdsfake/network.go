// Package rdsfake plays the kernels of hosts that speak RDS, mainline's or Oracle's, for tests.
// It refuses what they refuse, and writes down what would have harmed another program on the host.
// It waits only on channels and timers, so it works inside a [testing/synctest] bubble.
package rdsfake

import (
	"net/netip"
	"slices"
	"sync"
	"time"
)

// Network joins hosts. Each direction between two addresses keeps the order of its messages.
type Network struct {
	mu      sync.Mutex
	changed chan struct{} // closed and replaced at every change
	hosts   []*Host
	lines   map[[2]netip.Addr]*line
	faults  Faults
}

// Faults is how the network behaves.
type Faults struct {
	Delay   time.Duration // of each message, and of each acknowledgement
	Connect time.Duration // before the first message between two addresses leaves
	// Cut holds every message in the sender's adapter.
	Cut bool
	// Landing is how long after its completion the bytes of a read without a fence are in place.
	Landing time.Duration
	// Damage may change each payload, and the bytes of each transfer.
	Damage func(payload []byte, rdma bool)
}

// line is one direction of a connection.
type line struct {
	up    time.Time
	queue []*message
}

type message struct {
	from     *socket
	to       netip.AddrPort
	payload  []byte
	cookie   uint64
	transfer *transfer
	due      time.Time
	pong     bool
}

// NewNetwork has a delay of 1 ms each way.
func NewNetwork() *Network {
	return &Network{changed: make(chan struct{}), lines: map[[2]netip.Addr]*line{}, faults: Faults{Delay: time.Millisecond}}
}

// Set changes the faults.
func (n *Network) Set(change func(*Faults)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change(&n.faults)
	for _, l := range n.lines {
		n.deliver(l)
	}
}

// Connections counts the pairs of addresses that a message was ever sent between.
func (n *Network) Connections() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.lines) / 2
}

func (n *Network) wake() {
	close(n.changed)
	n.changed = make(chan struct{})
}

// await releases the lock until something changes or the deadline comes.
func (n *Network) await(deadline time.Time) {
	changed := n.changed
	n.mu.Unlock()
	defer n.mu.Lock()
	var timeout <-chan time.Time
	if !deadline.IsZero() {
		timeout = time.After(time.Until(deadline))
	}
	select {
	case <-changed:
	case <-timeout:
	}
}

func (n *Network) after(d time.Duration, do func()) {
	time.AfterFunc(d, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		do()
		n.wake()
	})
}

func (n *Network) owner(addr netip.Addr) *Host {
	for _, h := range n.hosts {
		if h.has(addr) {
			return h
		}
	}
	return nil
}

func (n *Network) line(from, to netip.Addr) *line {
	for _, key := range [][2]netip.Addr{{from, to}, {to, from}} {
		if n.lines[key] == nil {
			n.lines[key] = &line{up: time.Now().Add(n.faults.Connect)}
		}
	}
	return n.lines[[2]netip.Addr{from, to}]
}

func (n *Network) post(from netip.Addr, m *message) {
	l := n.line(from, m.to.Addr())
	wait := max(time.Until(l.up), 0) + n.faults.Delay
	m.due, l.queue = time.Now().Add(wait), append(l.queue, m)
	n.after(wait, func() { n.deliver(l) })
}

func (n *Network) deliver(l *line) {
	defer n.wake()
	for len(l.queue) > 0 && !n.faults.Cut && !time.Now().Before(l.queue[0].due) {
		m := l.queue[0]
		host := m.from.host
		if !m.pong && !host.has(m.to.Addr()) {
			host = n.owner(m.to.Addr())
		}
		if host == nil {
			return
		}
		l.queue = l.queue[1:]
		n.arrive(host, m)
	}
}

func (n *Network) arrive(host *Host, m *message) {
	sender := m.from
	if m.pong {
		if s := host.sockets[m.to]; s != nil {
			s.enqueue(incoming{from: netip.AddrPortFrom(m.from.pinged, 0)})
		}
		return
	}
	sender.inAdapter = slices.DeleteFunc(sender.inAdapter, func(held *message) bool { return held == m })
	receiver, status := host.sockets[m.to], int32(0)
	if m.transfer != nil {
		status = n.move(receiver, m.transfer)
	}
	n.after(n.faults.Delay, func() {
		sender.unacknowledged -= len(m.payload)
		if m.transfer != nil && (m.transfer.flags&flagNotify != 0 || status != 0) {
			sender.completions = append(sender.completions, completion{m.transfer.tag, status})
		}
	})
	switch {
	case status != 0:
		sender.host.harm("a transfer met no region, which breaks the connection")
	case m.to.Port() == 0 && !host.IgnoresPings:
		n.post(m.to.Addr(), &message{from: sender, to: sender.addr, pong: true})
	case receiver != nil:
		if n.faults.Damage != nil {
			n.faults.Damage(m.payload, false)
		}
		receiver.enqueue(incoming{from: sender.addr, payload: m.payload, cookie: m.cookie})
	}
}
