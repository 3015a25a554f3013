package control

import (
	"context"
	"errors"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

type failureKey struct{}

// WithKnownFailure returns a context under which a peer is not called, and fails as it has just done.
func WithKnownFailure(ctx context.Context, err error) context.Context {
	return context.WithValue(ctx, failureKey{}, err)
}

func knownFailure(ctx context.Context) error {
	err, _ := ctx.Value(failureKey{}).(error)
	return err
}

func isUnresolved(err error) bool {
	failure, ok := errors.AsType[*spec.Failure](err)
	return ok && failure.Reason == spec.Resolve
}
