package spec

import (
	"fmt"
	"slices"
)

// Reason says why a probe failed. The set is closed.
type Reason string

// Faults of the fabric.
const (
	NoAnswer        Reason = "no_answer"        // both ends are ready, and the data path is silent
	PortDown        Reason = "port_down"        // the port at one end is not active
	NoPath          Reason = "no_path"          // no route, shared partition or shared GID type
	Corrupt         Reason = "corrupt"          // a payload arrived changed
	CompletionError Reason = "completion_error" // any other failed completion
	Threshold       Reason = "threshold"        // it ran, and missed max_rtt, min_bandwidth or max_loss
)

// Reasons that say nothing about the fabric.
const (
	Resolve          Reason = "resolve"           // the target's name has no address
	AgentUnreachable Reason = "agent_unreachable" // no exporter answers there
	Denied           Reason = "denied"            // allow, authentication or a fixed limit forbids it
	Busy             Reason = "busy"              // a limit that clears by itself
	Paused           Reason = "paused"            // the pause file exists
	Unsupported      Reason = "unsupported"       // a library, kernel or adapter cannot do it
	NoDevice         Reason = "no_device"         // no such device or port, or none on that rail
	Resources        Reason = "resources"         // memlock, descriptors and the like
	Version          Reason = "version"           // the two exporters do not understand each other
)

// FabricReasons lists the reasons that blame the fabric.
func FabricReasons() []Reason {
	return []Reason{NoAnswer, PortDown, NoPath, Corrupt, CompletionError, Threshold}
}

// Reasons lists every reason.
func Reasons() []Reason {
	return append(FabricReasons(), Resolve, AgentUnreachable, Denied, Busy, Paused, Unsupported, NoDevice, Resources, Version)
}

// FabricFault reports whether r blames the fabric.
func (r Reason) FabricFault() bool { return slices.Contains(FabricReasons(), r) }

// Side is where a failure lies, as the initiator sees it.
type Side string

// The sides.
const (
	SideLocal Side = "local"
	SidePeer  Side = "peer"
	SidePath  Side = "path"
)

// Cause tells apart failures that share a reason and call for different conclusions. Most failures have none.
type Cause string

// The causes.
const (
	NoSharedRail Cause = "no_shared_rail" // no_device: the peer has no port that pairs with ours
	Unanswered   Cause = "unanswered"     // no_device: our port reaches nobody so far, and nothing says that it should reach this peer
	NotInFabric  Cause = "left_out"       // no_device: our port is left out
	NoAddress    Cause = "no_address"     // no_path or no_device: an active port lacks the address to use
	Blocked      Cause = "blocked"        // no_answer: the port is active, and its sends do not complete
	OverMaxLoss  Cause = "loss"           // threshold: max_loss was missed
)

// Failure is why a probe did not pass.
type Failure struct {
	Reason Reason `json:"reason"`
	Side   Side   `json:"side"`
	// Advice says what happened and what to do. It is for people, and never a label.
	Advice string `json:"advice"`
	Cause  Cause  `json:"cause,omitempty"`
	// Problem and Fix are the two parts of Advice, where [Failure.WithFix] has kept them apart.
	Problem string `json:"-"`
	Fix     string `json:"-"`
}

// Fail returns a Failure whose advice is formatted as by [fmt.Sprintf].
func Fail(reason Reason, side Side, format string, args ...any) *Failure {
	return &Failure{Reason: reason, Side: side, Advice: fmt.Sprintf(format, args...)}
}

// WithFix adds what to do to a Failure whose advice says what happened, and returns it.
func (f *Failure) WithFix(format string, args ...any) *Failure {
	f.Problem, f.Fix = f.Advice, fmt.Sprintf(format, args...)
	f.Advice += " " + f.Fix
	return f
}

// WithCause sets the Failure's cause, and returns it.
func (f *Failure) WithCause(cause Cause) *Failure {
	f.Cause = cause
	return f
}

func (f *Failure) Error() string { return fmt.Sprintf("%s (%s): %s", f.Reason, f.Side, f.Advice) }
