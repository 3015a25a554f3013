// Package input_test gives the real program the lists, clients, peers and logs that could stop it or fill its memory.
package input_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

const (
	memoryBound = 256e6
	// idle schedules nothing, so that no listed name is looked up or called.
	idle = "modules: {idle: {}}\n"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func file(t *testing.T, name, text string) string {
	t.Helper()
	return rig.WriteFile(t, filepath.Join(t.TempDir(), name), text)
}

// repeated joins n copies of format, in which each %d is the copy's number.
func repeated(n int, format string) string {
	var text strings.Builder
	for i := range n {
		text.WriteString(strings.ReplaceAll(format, "%d", strconv.Itoa(i)))
	}
	return text.String()
}

var highWater = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// capMemory kills a process, and fails the test, once the most that it has had resident is over the bound.
// A limit on its address space would not do: Go reserves far more than it uses.
func capMemory(t *testing.T, p *rig.Process) {
	t.Helper()
	peak := 0
	within := func() bool {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID())) // a process that has ended keeps its last figure
		if m := highWater.FindSubmatch(status); m != nil {
			peak = must(strconv.Atoi(string(m[1]))) << 10
		}
		return peak <= memoryBound
	}
	var watching sync.WaitGroup
	watching.Go(func() {
		for t.Context().Err() == nil && !p.Ended() && within() {
			time.Sleep(20 * time.Millisecond)
		}
		if peak > memoryBound {
			_ = syscall.Kill(p.PID(), syscall.SIGKILL)
		}
	})
	t.Cleanup(func() {
		watching.Wait()
		if !within() {
			t.Errorf("the daemon took %d MB or more", peak/1e6)
		}
		t.Logf("peak: %d MB", peak/1e6)
	})
}

func serveCapped(t *testing.T, env []string, config string, args ...string) *rig.Daemon {
	t.Helper()
	d := rig.Serve(t, env, "here", "", config, args...)
	capMemory(t, d.Process)
	return d
}

// await is [rig.Await], but ends as soon as the daemon has.
func await(t *testing.T, d *rig.Daemon, want float64, name string) {
	t.Helper()
	rig.Eventually(t, func() (bool, string) {
		if d.Ended() {
			t.Fatal("the daemon has ended")
		}
		m, err := rig.Read(d.URL("/metrics"))
		return err == nil && m.Is(want, name), fmt.Sprint(m.Grep("fabric_mesh", "fabric_discovery", name), err)
	})
}

// discard reads a route to its end, and returns the size of the reply.
func discard(t *testing.T, client *http.Client, url string) int64 {
	t.Helper()
	response, err := client.Get(url)
	if err != nil {
		t.Error(err)
		return 0
	}
	defer response.Body.Close()
	size, err := io.Copy(io.Discard, response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Errorf("%s: status %d, %v", url, response.StatusCode, err)
	}
	return size
}

var client = &http.Client{Timeout: rig.Patience}

func reload(t *testing.T, base string, wantStatus int) {
	t.Helper()
	response, err := client.Post(base+"/-/reload", "", nil)
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
	rig.Equal(t, "the status of a reload", response.StatusCode, wantStatus)
}

func atOnce(n int, do func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { do(i) })
	}
	all.Wait()
}
