package session

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/admit"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// unreadable is a host whose byte counters fail.
type unreadable struct {
	Machine
	err error
}

func (u unreadable) PortBytes(context.Context, spec.PortID) (sent, received uint64, err error) {
	return 0, 0, u.err
}

func TestALoadThatIsNotKnown(t *testing.T) {
	for name, c := range map[string]struct {
		err      error
		rate     float64
		givesWay bool
		reported uint64
	}{
		"an idle port":  {nil, 1e9, false, 0},
		"a stuck read":  {errors.New("no answer from the firmware"), 1e9, true, 1},
		"no counters":   {ErrNoCounters, 1e9, false, 1},
		"no known rate": {nil, 0, false, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			env, port := newBed(t).env, admit.Port{ID: spec.PortID{Device: "d", Number: 1}}
			env.Machine = unreadable{err: c.err}
			f := failures.From(env.checkLoad(t.Context(), port, c.rate))
			if (f != nil && f.Reason == spec.Busy) != c.givesWay || env.UnknownLoad()[port.ID] != c.reported {
				t.Errorf("%s: %v, reported %v", name, f, env.UnknownLoad())
			}
		})
	}
}
