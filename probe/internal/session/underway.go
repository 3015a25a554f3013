package session

import (
	"sync"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/admit"
)

// maxUnderWay bounds one caller's probes, running or waiting. Each has a connection to its peer before
// the limits can be asked, and one HTTP/2 connection can ask for hundreds.
const maxUnderWay = 1024

// underWay counts the probes that this host has been asked for. Its callers are the few origins of a probe.
type underWay struct {
	mu     sync.Mutex
	probes map[admit.Caller]int
}

// enter returns a leave that may be called after an error too.
func (u *underWay) enter(caller admit.Caller) (leave func(), err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.probes[caller] >= maxUnderWay {
		return func() {}, admit.Busy(0, "%d of your probes are running or waiting, which is the limit for one caller. Try again when one ends.", maxUnderWay)
	}
	if u.probes == nil {
		u.probes = map[admit.Caller]int{}
	}
	u.probes[caller]++
	return func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.probes[caller]--
	}, nil
}
