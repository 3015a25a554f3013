//go:build !cgo

package ofi

import (
	"context"
	"encoding/json"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// New returns a transport that refuses every test.
func New(Host) Transport { return absent{} }

type absent struct{}

func (absent) Close() {}

func noCgo() error {
	return spec.Fail(spec.Unsupported, spec.SideLocal, "This build has no cgo, which the ofi transport needs. Install a release, or build with CGO_ENABLED=1.")
}

func (absent) Ready(context.Context, session.Job) (spec.Route, error) { return spec.Route{}, noCgo() }

func (absent) Plan(context.Context, session.Job, spec.Host) (session.Plan, error) {
	return session.Plan{}, noCgo()
}

func (absent) Accept(context.Context, session.Job, json.RawMessage) (session.Acceptance, error) {
	return session.Acceptance{}, noCgo()
}
