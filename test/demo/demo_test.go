//go:build lab

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"
)

func TestTheTourThenBreakingAndMendingALink(t *testing.T) {
	keyboard, keys := io.Pipe()
	screen, out := io.Pipe()
	defer keys.Close()
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	go func() { out.CloseWithError(errors.Join(run(ctx, keyboard, out), context.Cause(ctx))) }()

	script := []struct{ see, press string }{
		{"== RC", ""}, {"== UD", ""}, {"== RDS", ""}, {"recv_delivered ", ""}, {`{module="rds"}  6`, ""},
		{"drops every packet", ""}, {`{from="leaf1", from_port="swp`, ""}, {"The fleet page     http://127.0.0.1:", ""},
		{"quit ", "down"}, {"FIRING   FabricPortDown", "mend"}, {"cleared  FabricPortDown", "quit"}, {"The lab is gone.", ""},
	}
	var shown strings.Builder
	lines := bufio.NewScanner(screen)
	for lines.Scan() {
		fmt.Fprintln(&shown, lines.Text())
		if len(script) == 0 || !strings.Contains(lines.Text(), script[0].see) {
			continue
		}
		if script[0].press == "down" { // until here, each step has its own limit
			defer time.AfterFunc(2*patience, func() { cancel(os.ErrDeadlineExceeded) }).Stop()
		}
		if script[0].press != "" {
			fmt.Fprintln(keys, script[0].press)
		}
		script = script[1:]
	}
	if lines.Err() != nil || len(script) > 0 {
		t.Errorf("%v, with %v still to come:\n%s", lines.Err(), script, &shown)
	}
}
