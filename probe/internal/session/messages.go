package session

import (
	"encoding/json"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/stall"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// The calls of a session, after the protocol's prefix.
const (
	hostPath     = "host"      // GET: a spec.Host
	sessionsPath = "sessions/" // PUT and DELETE, followed by an id that the initiator makes up
)

// leaseMargin is how long a responder keeps a session beyond the initiator's timeout.
const leaseMargin = 2 * time.Second

// openRequest asks a responder to build its side.
type openRequest struct {
	Options spec.Values `json:"options"`
	Token   uint64      `json:"token,string"`
	// Duration is when posting stops at the latest, and Timeout what is left of the initiator's.
	Duration  time.Duration `json:"duration_ns"`
	Timeout   time.Duration `json:"timeout_ns"`
	Scheduled bool          `json:"scheduled,omitempty"`
	// Acceptance and ByHand are as in [Request]. The first release ignores them, and keeps its limits.
	Acceptance bool `json:"acceptance,omitempty"`
	ByHand     bool `json:"by_hand,omitempty"`
	// Holds is the port that a heavy test has locked at the initiator. A responder on the same host and port does not wait for it.
	Holds *heldPort       `json:"holds,omitempty"`
	Offer json.RawMessage `json:"offer"`
}

type heldPort struct {
	spec.PortID
	StartID string `json:"start_id"`
	Dir     string `json:"dir,omitempty"`
}

// openReply says that the responder is ready.
type openReply struct {
	Answer json.RawMessage `json:"answer"`
}

// closeRequest ends a session.
type closeRequest struct {
	// Failed asks the responder to look at its port.
	Failed bool `json:"failed,omitempty"`
}

// report is what one end knows when a session ends. The responder's is its reply to a closeRequest.
type report struct {
	Tally   Tally         `json:"tally"`
	Failure *spec.Failure `json:"failure,omitempty"`
	// Port is what is wrong with the end's port now, which explains a silent data path.
	Port *spec.Failure `json:"port,omitempty"`
	// Stalled says that the process did not run for a while.
	Stalled bool `json:"stalled,omitempty"`
	// Disturbed says that a heavy test shared the port with this scheduled, light one.
	Disturbed bool      `json:"disturbed,omitempty"`
	Lag       stall.Lag `json:"lag,omitzero"`

	port spec.PortID // the responder's
}

// Encode writes a transport's offer or answer, which must be a plain struct.
func Encode[T any](message T) json.RawMessage {
	raw, err := json.Marshal(message)
	if err != nil {
		panic(err)
	}
	return raw
}

// Decode reads a transport's offer or answer. It ignores fields that a later release has added.
func Decode[T any](raw json.RawMessage) (T, error) {
	var message T
	if err := json.Unmarshal(raw, &message); err != nil {
		return message, failures.Malformed("endpoint")
	}
	return message, nil
}
