package tcp

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// expiring is a context whose deadline comes after it has been asked a number of times.
type expiring struct {
	context.Context
	left int
}

func (e *expiring) Err() error {
	if e.left--; e.left < 0 {
		return context.DeadlineExceeded
	}
	return nil
}

func TestMovingDataIsNotSilentWheneverTheDeadlineComes(t *testing.T) {
	for looks := range 4 {
		s := stream{ctx: &expiring{t.Context(), looks}, began: time.Now().Add(-time.Second), moved: true}
		var err error
		for range looks + 1 {
			if _, err = s.transfer(func() (int, error) { return 1, nil }); err != nil {
				break
			}
		}
		if failure, _ := errors.AsType[*spec.Failure](err); failure == nil || failure.Reason != spec.Busy {
			t.Errorf("with the deadline after %d looks, it gave %v", looks, err)
		}
	}
}
