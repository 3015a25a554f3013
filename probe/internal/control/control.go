// Package control carries JSON calls between exporters, under /peer/v1/ of their own HTTP ports.
// It holds both ends to allow. What the calls mean is up to the packages that make and serve them.
package control

import (
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/printable"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/admit"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Prefix is where the peer protocol is served.
const Prefix = "/peer/v1/"

const (
	// callerHeader holds the caller's names, so that a listed one is resolved only when it calls.
	callerHeader = "Fabric-Exporter-Caller"
	// markHeader tells an exporter's reply from any other service's, of which nothing is ever shown.
	markHeader = "Fabric-Exporter-Protocol"

	// maxRequest and maxReply bound a body. A session of 256 QPs takes 8 KiB, and a host of 64 ports with 256 GIDs each 1 MiB.
	maxRequest = 256 << 10
	maxReply   = 4 << 20
	// maxValues bounds a reply once it is decoded, when the three bytes of an empty port become hundreds. That host has 50,000.
	maxValues = 1 << 17
)

// refusal is the body of every reply but a 200.
type refusal struct {
	Failure *spec.Failure `json:"failure"`
	Wait    time.Duration `json:"wait_ns,omitempty"`
}

func status(reason spec.Reason) int {
	switch reason {
	case spec.Denied:
		return http.StatusForbidden
	case spec.Busy, spec.Paused:
		return http.StatusServiceUnavailable
	case spec.Version:
		return http.StatusBadRequest
	}
	return http.StatusUnprocessableEntity
}

// FromPeer turns a failure that a peer reported into this end's view of it. A reason or side that
// this release does not know never becomes a label.
func FromPeer(f *spec.Failure, target spec.Target) *spec.Failure {
	if f == nil {
		return nil
	}
	reason, side := f.Reason, spec.SidePeer
	if !slices.Contains(spec.Reasons(), reason) {
		reason = spec.Version
	} else if f.Side == spec.SidePath {
		side = spec.SidePath
	}
	failure := spec.Fail(reason, side, "On %s: %s", target, printable.Name(f.Advice))
	if f.Cause == spec.NoAddress || f.Cause == spec.Blocked { // all that a peer can know of its own port
		failure.Cause = f.Cause
	}
	return failure
}

// Silent is the failure of a call that reached nothing at all: the host did not even refuse it.
type Silent struct{ *spec.Failure }

func (s Silent) Unwrap() error { return s.Failure }

// Refused is the failure of a call to a host where nothing listens on the exporter's port.
type Refused struct{ *spec.Failure }

func (r Refused) Unwrap() error { return r.Failure }

// IsSilent reports whether err is a [Silent].
func IsSilent(err error) bool {
	_, ok := errors.AsType[Silent](err)
	return ok
}

// WaitOf returns when a busy end is worth asking again.
func WaitOf(err error) (time.Duration, bool) {
	wait, ok := errors.AsType[*admit.Wait](err)
	if !ok {
		return 0, false
	}
	return wait.For, true
}
