package main

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// These variables tell an echo process its own socket and its partner's, and their folder.
const (
	echoSockets = "BENCH_ECHO_SOCKETS"
	echoDir     = "BENCH_ECHO_DIR"
)

// echo is the least that any Go program must do to send and answer as many packets as the daemon does.
// The cost benchmark starts two.
func (b *bench) echo(ctx context.Context) error {
	own, other, ok := strings.Cut(os.Getenv(echoSockets), " ")
	if !ok {
		return errors.New("only the cost benchmark starts this")
	}
	conn, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: filepath.Join(os.Getenv(echoDir), own)})
	if err != nil {
		return err
	}
	defer conn.Close()
	partner := &net.UnixAddr{Name: filepath.Join(os.Getenv(echoDir), other), Net: "unixgram"}
	go func() {
		buffer := make([]byte, 64)
		for {
			if _, err := conn.Read(buffer); err != nil {
				return
			}
			if buffer[0] == 0 {
				buffer[0] = 1
				_, _ = conn.WriteToUnix(buffer, partner)
			}
		}
	}()
	ticker := time.NewTicker(time.Second / pingsPerSecond)
	defer ticker.Stop()
	for ping := make([]byte, 64); ctx.Err() == nil; <-ticker.C {
		_, _ = conn.WriteToUnix(ping, partner) // the partner may not be there yet
	}
	return nil
}
