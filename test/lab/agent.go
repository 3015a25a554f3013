package lab

import (
	"encoding/gob"
	"errors"
	"net"
	"sync"
	"sync/atomic"

	"github.com/fabric-exporter/fabric_exporter/test/lab/internal/wire"
)

// ErrOff is the error of anything asked of a guest that was powered off or has crashed.
var ErrOff = errors.New("the guest is off")

// agentClient talks to the agent in one guest, for any number of jobs at once.
type agentClient struct {
	ready chan struct{} // closed when the agent has spoken
	gone  chan struct{} // closed when the connection has ended

	lastJob atomic.Uint64
	jobs    sync.Map // job number to *Process, until it ends

	sendMu   sync.Mutex
	requests *gob.Encoder
}

func newAgentClient(conn net.Conn) *agentClient {
	c := &agentClient{ready: make(chan struct{}), gone: make(chan struct{}), requests: gob.NewEncoder(conn)}
	go c.receive(gob.NewDecoder(conn))
	return c
}

func (c *agentClient) receive(events *gob.Decoder) {
	defer close(c.gone)
	for {
		var event wire.Event
		if events.Decode(&event) != nil {
			return
		}
		if event.Kind == wire.Ready {
			close(c.ready)
		} else if p, ok := c.jobs.Load(event.Job); ok {
			p.(*Process).handle(event)
		}
		if event.Kind == wire.Exited || event.Kind == wire.Failed {
			c.jobs.Delete(event.Job)
		}
	}
}

func (c *agentClient) send(request wire.Request) error {
	c.sendMu.Lock()
	defer c.sendMu.Unlock()
	if c.requests.Encode(request) != nil {
		return ErrOff
	}
	return nil
}
