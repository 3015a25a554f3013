package admit

import (
	"context"
	"time"
)

// pauseLook is how often a heavy test that is running looks for the pause file.
const pauseLook = 50 * time.Millisecond

// UntilPaused returns a context that, for a heavy test, also ends once the pause file exists.
// Its cause is then a [*spec.Failure].
func (t *Ticket) UntilPaused(ctx context.Context) (context.Context, context.CancelFunc) {
	if !t.claim.Heavy {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		ticker := time.NewTicker(pauseLook)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
				if err := t.limiter.checkPause(); err != nil {
					cancel(err)
				}
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}
