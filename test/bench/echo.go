package main

import (
	"context"
	_ "embed" // for the source
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

//go:embed c/echo.c
var echoSource string

// startEchoes starts two processes that ping each other at the daemon's rate, and returns one of them.
func (b *bench) startEchoes(ctx context.Context) (_ process, stop func(), err error) {
	const longest = "120" // seconds
	in := func(name string) string { return filepath.Join(b.scratch, name) }
	compile := exec.CommandContext(ctx, "gcc", "-O2", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE", "-o", in("echo"), "-x", "c", "-")
	compile.Stdin = strings.NewReader(echoSource)
	if output, err := compile.CombinedOutput(); err != nil {
		return process{}, nil, fmt.Errorf("gcc: %w\n%s", err, output)
	}
	first, err := spawn(ctx, nil, in("echo"), in("a"), in("b"), fmt.Sprint(pingsPerSecond), longest)
	if err != nil {
		return process{}, nil, err
	}
	second, err := spawn(ctx, nil, in("echo"), in("b"), in("a"), fmt.Sprint(pingsPerSecond), longest)
	if err != nil {
		first.stop()
		return process{}, nil, err
	}
	return first, func() { first.stop(); second.stop() }, nil
}
