package session

import (
	"encoding/json"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// AsFailure returns the failure in err. An error that no transport has classified is trouble on
// the host that met it, and never a fault of the fabric.
func AsFailure(err error) *spec.Failure {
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
	return spec.Fail(spec.Busy, spec.SideLocal, "Data was still moving when the timeout ended. Raise timeout, or look for a host that is short of processor time.")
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
		return message, Malformed("endpoint")
	}
	return message, nil
}

// Malformed is the failure for a part of the other end's message that is missing or out of range.
func Malformed(part string) *spec.Failure {
	return spec.Fail(spec.Version, spec.SidePeer, "The %s in a peer message is not valid. Run the same release at both ends.", part)
}
