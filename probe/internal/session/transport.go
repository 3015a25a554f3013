// Package session runs both ends of a probe: it asks the peer what it has, admits and builds the two
// sides, runs the test and joins their counts into a Result. What crosses the fabric is up to a [Transport].
package session

import (
	"context"
	"encoding/json"
	"net/netip"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Transport builds the two ends of a test.
//
// Every error is, or wraps, a [*spec.Failure]. Its side is as that end sees it: the session turns a
// responder's "local" into "peer". Advice therefore never says "this host".
type Transport interface {
	// Ready fails, before the peer is called, when this host cannot run the job at all.
	// The route names what is known so far, with an error too.
	Ready(ctx context.Context, job Job) (spec.Route, error)
	// Plan chooses the path to the peer. It holds nothing. With an error, the plan's Route is still used.
	Plan(ctx context.Context, job Job, peer spec.Host) (Plan, error)
	// Accept checks an initiator's offer, in which nothing can be trusted. It holds nothing.
	Accept(ctx context.Context, job Job, offer json.RawMessage) (Acceptance, error)
}

// Job is what one end knows of a session.
type Job struct {
	// Spec is resolved. A responder's lacks the options that only an initiator acts on.
	Spec spec.Spec
	// Token is random and never 0. The initiator sends it first on the data path. The responder
	// posts nothing until it has arrived, and answers only where it came from.
	Token uint64
	// Posting stops after Iterations (0 sets no bound) or Duration (never 0), whichever comes first.
	Iterations uint64
	Duration   time.Duration
	// Local and Remote are the addresses of the control connection. They are not set in Ready.
	Local, Remote netip.Addr
	DataPorts     spec.PortRange
	// Acceptance and ByHand are as in [Request].
	Acceptance, ByHand bool
	// Target and Scheduled are set only for an initiator.
	Target    spec.Target
	Scheduled bool
	// Progress may be nil. An initiator's stress test calls it once a second.
	Progress func(spec.Progress)
}

// Needs is what one end takes from its host.
type Needs struct {
	// Port is the RDMA port that it uses. A transport that runs between IP addresses gives Addr instead.
	Port   spec.PortID
	Addr   netip.Addr
	Memory spec.Size
	Polls  bool // it keeps a thread busy
	// SlowToOpen keeps the time that it takes to build the end, in which nothing is sent, off the port's budget.
	SlowToOpen bool
}

// Plan is an initiator that is not built yet.
type Plan struct {
	Route spec.Route
	Size  spec.Size
	Notes []string
	Needs Needs
	// Open builds it, and is called again after a busy peer. On an error it leaves nothing behind.
	Open func(ctx context.Context) (Initiator, error)
}

// Acceptance is a responder that is not built yet.
type Acceptance struct {
	Needs Needs
	// Open builds it, ready for the first message. ctx covers only the building.
	Open func(ctx context.Context) (Responder, error)
}

// Initiator is the end that sends first.
type Initiator interface {
	// Offer is what the responder must know to build its side.
	Offer() json.RawMessage
	// Connect takes the responder's answer, and returns the route as it really turned out.
	Connect(ctx context.Context, answer json.RawMessage) (spec.Route, error)
	// Run warms up, runs the timed loop and drains it. It returns soon after ctx ends. A data path that
	// is silent until then, or for [Silence], is no_answer. When it returns, the responder's counts are final.
	Run(ctx context.Context) (Outcome, error)
	Close() error
}

// Responder is the end that answers.
type Responder interface {
	// Answer is what the initiator must know to connect.
	Answer() json.RawMessage
	// Serve answers until ctx ends, which is no error. After a payload that arrived changed it goes
	// on serving, so that the initiator is not left waiting, and returns the failure at the end.
	Serve(ctx context.Context) (Tally, error)
	Close() error
}

// Silence is how long a data path may be silent before a test gives up, however long its timeout.
const Silence = spec.TimeoutMargin

// Tally is what one end counted in the timed part of a test.
type Tally struct {
	// Sent counts streamed messages, and only on a transport that can lose them.
	Sent uint64 `json:"sent,omitempty"`
	// Arrived is the stream that this end timed. The bandwidth is the sum of both ends' rates,
	// so only one end counts each message.
	Arrived Flow `json:"arrived,omitzero"`
	// Traffic is all the payload that this end made cross the fabric, warm-up included.
	Traffic uint64 `json:"traffic_bytes,omitempty"`
	// CPU is the processor time of this end's loop, in cores. It is nil where that was not measured.
	CPU *float64 `json:"cpu_cores,omitempty"`
}

// Flow is payload that arrived, and the time that it took.
type Flow struct {
	Messages uint64        `json:"messages"`
	Bytes    uint64        `json:"bytes"`
	Elapsed  time.Duration `json:"elapsed_ns"`
	// Peak is as in [spec.Throughput].
	Peak float64 `json:"peak_bytes_per_second,omitempty"`
}

// Outcome is what an initiator measured.
type Outcome struct {
	Tally
	RTT *spec.RoundTrips
	// Loss counts the exchanges of a latency test on a transport that can lose them.
	Loss   *spec.Loss
	Stress *spec.StressRates
	Notes  []string
}
