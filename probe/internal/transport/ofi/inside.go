//go:build cgo

package ofi

import (
	"context"
	"encoding/json"
	"io"
	"net/netip"
	"os"

	"github.com/fabric-exporter/fabric_exporter/internal/glob"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/helper"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/libfabric"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

var helperKind = helper.Kind[blueprint]{Name: "fabric_ofi", Library: "libfabric", Env: libfabric.Settings()}

// blueprint is an end, as a helper is told of it.
type blueprint struct {
	Job       session.Job
	Responder bool
	Source    netip.Addr
	Route     spec.Route
	Caller    libfabric.Address
}

func (e end) blueprint(route spec.Route) blueprint {
	return blueprint{Job: e.job, Responder: e.test.Responder, Source: e.query.Source, Route: route, Caller: e.caller}
}

func (b blueprint) end() end {
	e := endOf(b.Job, b.Responder)
	e.query.Source, e.caller = b.Source, b.Caller
	return e
}

func init() {
	if !helperKind.Running() {
		return
	}
	libfabric.Hide(func(device string) bool { return glob.Any(os.Args[1:], device) })
	helperKind.Serve(helper.Program[blueprint]{
		Check: func(b blueprint) (json.RawMessage, error) {
			f, err := b.end().check()
			return session.Encode(f), err
		},
		Open: func(_ context.Context, b blueprint) (io.Closer, error) {
			e := b.end()
			if _, err := e.check(); err != nil { // this may not be the helper that was asked before
				return nil, err
			}
			if b.Responder {
				return e.listen()
			}
			return e.dial(b.Route)
		},
	})
}
