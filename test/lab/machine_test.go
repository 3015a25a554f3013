package lab

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

// alive counts a zombie as ended: whether anyone reaps it is up to the machine's process 1.
func alive(pid int) bool {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

type writerFunc func(string)

func (f writerFunc) Write(data []byte) (int, error) {
	f(string(data))
	return len(data), nil
}

func TestBadOptionsAreRefusedWithTheChoices(t *testing.T) {
	for want, opts := range map[string]Options{
		"2 to 4":                  {Hosts: 5},
		"1 or 2":                  {Rails: 3},
		"1 to 8":                  {CPUs: -1},
		"rdma, tcp, both or none": {RDS: "ib"},
		"6.12 or 6.1":             {Kernel: "5.10"},
	} {
		if _, err := Start(t.Context(), opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want an error with %q", opts, err, want)
		}
	}
}

func TestLockWaitsAndSaysSo(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	first, err := lockFile(t.Context(), path, writerFunc(func(line string) { t.Errorf("a free lock logged %q", line) }))
	if err != nil {
		t.Fatal(err)
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := lockFile(ctx, path, writerFunc(func(string) { cancel() })); !errors.Is(err, context.Canceled) {
		t.Fatalf("a held lock gave %v, want the context's error", err)
	}

	// The abandoned wait must not keep the lock from this one.
	ctx, cancel = context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	lines := 0
	second, err := lockFile(ctx, path, writerFunc(func(string) { lines++; first.Close() }))
	if err != nil {
		t.Fatal(err)
	}
	defer second.Close()
	if lines != 1 {
		t.Errorf("the wait logged %d lines, want 1", lines)
	}
}

func TestInterruptedDownloadLeavesNothing(t *testing.T) {
	cache, bin := t.TempDir(), t.TempDir()
	pidFile := filepath.Join(bin, "pid")
	hangs := "#!/bin/sh\necho $$ >" + Quote(pidFile) + "\nexec sleep 120\n"
	if err := os.WriteFile(filepath.Join(bin, "apt-cache"), []byte(hangs), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("XDG_CACHE_HOME", cache)
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error, 1)
	go func() {
		_, err := cachedKernel(ctx, Kernel612, io.Discard)
		result <- err
	}()
	var pid int
	rig.Until(t, "the download starts", func() bool {
		text, _ := os.ReadFile(pidFile)
		pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		return pid != 0
	})
	cancel()
	rig.Until(t, "the download ends", func() bool { return !alive(pid) })
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
	if left, _ := filepath.Glob(cache + "/fabric_exporter/kernels/*"); len(left) != 1 || filepath.Base(left[0]) != "lock" {
		t.Errorf("the cache holds %v, want only its lock", left)
	}
}
