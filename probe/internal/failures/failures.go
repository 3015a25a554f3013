// Package failures turns errors into the failures that results carry, and words those that several transports share.
package failures

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// From returns the failure in err. An error that no transport has classified is trouble on
// the host that met it, and never a fault of the fabric.
func From(err error) *spec.Failure {
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*spec.Failure](err); ok {
		return failure
	}
	if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) {
		return spec.Fail(spec.Resources, spec.SideLocal, "%v. Raise the limit on open files (ulimit -n, or LimitNOFILE in the unit).", err)
	}
	return spec.Fail(spec.Resources, spec.SideLocal, "%v. Run \"fabric_exporter doctor\" on that host.", err)
}

// Moving reports whether a data path that was last heard quiet ago, in a test that ran out of time
// after elapsed, was slow rather than silent.
func Moving(quiet, elapsed time.Duration) bool { return quiet < min(elapsed/2, 2*time.Second) }

// Unfinished is the failure of a test whose data was [Moving].
func Unfinished() *spec.Failure {
	return spec.Fail(spec.Busy, spec.SideLocal,
		"Data was still moving when the timeout ended. Raise timeout, or look for a host that is short of processor time.")
}

// Malformed is the failure for a part of the other end's message that is missing or out of range.
func Malformed(part string) *spec.Failure {
	return spec.Fail(spec.Version, spec.SidePeer, "The %s in a peer message is not valid. Run the same release at both ends.", part)
}

// Stuck is the failure of work that was left behind in a call which has not returned.
func Stuck() *spec.Failure {
	return spec.Fail(spec.Resources, spec.SideLocal,
		"A call into the driver or kernel has not returned in time. Look at the kernel's log; if it stays so, the adapter's firmware may be hanging.")
}
