package mesh

import (
	"context"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// keepTracing gives each port a turn at every interval, to trace the flow that needs it most.
func (m *Mesh) keepTracing(ctx context.Context) {
	for sleep(ctx, spec.Tracing{Interval: time.Duration(m.traceInterval.Load())}.Pace()) {
		for _, job := range m.paths.Due(time.Now()) {
			m.runners.Go(func() { m.paths.Learn(job, job.Line.Trace(ctx, job.Leg), time.Now()) })
		}
	}
}
