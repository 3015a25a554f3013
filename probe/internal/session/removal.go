package session

import (
	"context"
	"io"
	"log/slog"
	"sync"
)

// OnDevice is an end that keeps a device open. The kernel holds the device's removal up until the end
// is closed, which therefore never waits for the other end.
type OnDevice interface {
	// DeviceLife ends when the device has gone.
	DeviceLife() context.Context
}

// holding is an end that is open.
type holding struct {
	device context.Context
	// close may be called more than once, and returns when the end is closed.
	close func()
}

func hold(end io.Closer, logger *slog.Logger) holding {
	h := holding{device: context.Background(), close: sync.OnceFunc(func() {
		if err := end.Close(); err != nil {
			logger.Warn("Closing an end of a probe failed", "err", err)
		}
	})}
	if on, ok := end.(OnDevice); ok {
		h.device = on.DeviceLife()
	}
	return h
}

// During returns a context that also ends with life. Whatever waits with a device open needs one,
// because the device's removal waits for it in turn.
func During(ctx, life context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(life, cancel)
	return ctx, func() { stop(); cancel() }
}

// closeOnRemoval is for an end that is no longer used, and stays only for the other's sake.
func (h holding) closeOnRemoval() (stop func() bool) { return context.AfterFunc(h.device, h.close) }
