package session

import (
	"net/netip"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/admit"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// maxEnded is how many sessions are remembered after their end.
const maxEnded = 1024

// sessionKey keeps a caller to its own sessions.
type sessionKey struct {
	caller netip.Addr
	id     string
}

// register knows the sessions that have a worker, and the last ones that ended: a call that is
// repeated or late then opens nothing, and gets the same report. It is not safe for concurrent use.
type register struct {
	live  map[sessionKey]*served
	ended map[sessionKey]*report // nil for one that never ran
	order [maxEnded]sessionKey
	next  int
}

// room bounds the workers, which start before the limits can be asked because those need the port.
// The slack leaves the limits to say which of them is reached.
func (r *register) room(caller netip.Addr, limits spec.Limits) error {
	own := 0
	for key := range r.live {
		if key.caller == caller {
			own++
		}
	}
	if own > limits.MaxSessions || len(r.live) > 4*limits.MaxSessions {
		return admit.Busy(0, "More sessions are being opened than limits.max_sessions (%d) allows. Try again when a test ends, within %s.",
			limits.MaxSessions, limits.MaxDuration)
	}
	return nil
}

func (r *register) end(key sessionKey, last *report) {
	delete(r.live, key)
	delete(r.ended, r.order[r.next])
	r.ended[key], r.order[r.next], r.next = last, key, (r.next+1)%maxEnded
}
