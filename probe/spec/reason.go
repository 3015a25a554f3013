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

// Failure is why a probe did not pass.
type Failure struct {
	Reason Reason `json:"reason"`
	Side   Side   `json:"side"`
	// Advice says what happened and what to do. It is for people, and never a label.
	Advice string `json:"advice"`
}

// Fail returns a Failure whose advice is formatted as by [fmt.Sprintf].
func Fail(reason Reason, side Side, format string, args ...any) *Failure {
	return &Failure{Reason: reason, Side: side, Advice: fmt.Sprintf(format, args...)}
}

func (f *Failure) Error() string { return fmt.Sprintf("%s (%s): %s", f.Reason, f.Side, f.Advice) }
