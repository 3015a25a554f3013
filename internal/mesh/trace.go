package mesh

import (
	"cmp"
	"context"
	"time"
)

// keepTracing gives each port a turn at every interval, to trace the flow that needs it most.
func (m *Mesh) keepTracing(ctx context.Context) {
	for sleep(ctx, cmp.Or(time.Duration(m.tracePace.Load()), time.Second)) {
		for _, job := range m.paths.Due(time.Now()) {
			m.runners.Go(func() { m.paths.Learn(job, job.Line.Trace(ctx, job.Leg), time.Now()) })
		}
	}
}
