package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	toolkit "github.com/prometheus/exporter-toolkit/web"
)

const (
	headerTimeout  = 10 * time.Second // includes the TLS handshake
	requestTimeout = 30 * time.Second // to read a request, and not to answer it
	// idleTimeout is above the 90 s after which peers close an idle connection, so that a call
	// never meets one that is being closed.
	idleTimeout    = 2 * time.Minute
	largestHeaders = 64 << 10
)

// newServer returns a server whose requests end with ctx. It calls listening for each socket, once all are bound.
func newServer(ctx context.Context, handler http.Handler, listening func(net.Addr)) *http.Server {
	return &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       requestTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    largestHeaders,
		BaseContext: func(l net.Listener) context.Context {
			listening(l.Addr())
			return ctx
		},
	}
}

// serve returns when ctx has ended and the replies under way are out, or when it cannot serve.
func serve(ctx context.Context, flags *toolkit.FlagConfig, logger *slog.Logger, handler http.Handler, listening func(net.Addr)) error {
	listeners, err := listen(flags)
	if err != nil {
		return fmt.Errorf("serve HTTP: %w", err)
	}
	defer closeAll(listeners)
	open := newConnections(mostConnections(), logger)
	for i, l := range listeners {
		listeners[i] = weighedListener{l, open}
	}
	server := newServer(ctx, open.weighStreams(handler), listening)
	server.ConnState, server.ConnContext = open.track, withSocket
	drained := make(chan struct{})
	context.AfterFunc(ctx, func() {
		defer close(drained)
		grace, cancel := context.WithTimeout(context.Background(), stopTimeout/2)
		defer cancel()
		if server.Shutdown(grace) != nil {
			server.Close()
		}
	})
	if err := toolkit.ServeMultiple(listeners, server, flags, logger); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve HTTP: %w", err)
	}
	<-drained
	return nil
}
