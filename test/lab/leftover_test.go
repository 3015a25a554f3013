//go:build lab

package lab

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

const ownerVariable = "LAB_TEST_OWNER"

func TestMain(m *testing.M) {
	if ending := os.Getenv(ownerVariable); ending != "" {
		own(ending)
		return
	}
	os.Exit(m.Run())
}

// own is a program that starts a lab, and meets its end while the guests boot.
func own(ending string) {
	ctx := context.Background()
	if ending == "handled Ctrl-C" {
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(ctx, os.Interrupt)
		defer stop()
	}
	go func() {
		if _, err := io.ReadFull(os.Stdin, make([]byte, 1)); err == nil {
			panic("as asked")
		}
	}()
	_, err := Start(ctx, Options{Log: os.Stdout})
	fmt.Println(err)
}

// guestsUnder finds the QEMU processes of labs in a temporary folder.
func guestsUnder(tmp string) (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		cmdline, _ := os.ReadFile("/proc/" + entry.Name() + "/cmdline")
		if pid, err := strconv.Atoi(entry.Name()); err == nil && strings.Contains(string(cmdline), filepath.Join(tmp, runDirPrefix)) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func TestNothingOutlivesTheOwner(t *testing.T) {
	// The owners get a temporary folder, and so a lock, of their own: this holds the machine's for them.
	lock, err := lockFile(t.Context(), lockPath(), os.Stderr)
	if err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	tmp := filepath.Join(t.TempDir(), strings.Repeat("too long for a socket's path ", 4))
	if err := os.Mkdir(tmp, 0o700); err != nil {
		t.Fatal(err)
	}

	for _, c := range []struct {
		ending  string
		signal  syscall.Signal
		folders int // left afterwards: a sudden end leaves its own, and has removed those before it
	}{
		{"SIGKILL", syscall.SIGKILL, 1},
		{"panic", 0, 1},
		{"Ctrl-C", syscall.SIGINT, 1},
		{"handled Ctrl-C", syscall.SIGINT, 0},
	} {
		t.Run(c.ending, func(t *testing.T) {
			if c.ending == "Ctrl-C" {
				// A shell's background job inherits an ignored SIGINT. A child of a process that handles it does not.
				caught := make(chan os.Signal, 1)
				signal.Notify(caught, os.Interrupt)
				defer signal.Stop(caught)
			}
			owner := exec.CommandContext(t.Context(), os.Args[0])
			owner.Env = append(os.Environ(), ownerVariable+"="+c.ending, "TMPDIR="+tmp)
			stdin, _ := owner.StdinPipe()
			stdout, _ := owner.StdoutPipe()
			if err := owner.Start(); err != nil {
				t.Fatal(err)
			}
			for lines := bufio.NewScanner(stdout); lines.Scan() && !strings.Contains(lines.Text(), "booting"); {
				t.Log(lines.Text())
			}
			var guests []int
			rig.Until(t, "both guests run", func() bool { guests = guestsUnder(tmp); return len(guests) == 2 })

			if c.signal != 0 {
				err = owner.Process.Signal(c.signal)
			} else {
				_, err = stdin.Write([]byte{0})
			}
			if err != nil {
				t.Fatal(err)
			}
			_ = owner.Wait() // it fails, as asked
			for _, pid := range guests {
				if dying(pid) {
					rig.Until(t, "the guest is gone", func() bool { return !alive(pid) })
					continue
				}
				t.Errorf("QEMU %d outlived its owner", pid)
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
			if left, _ := filepath.Glob(filepath.Join(tmp, runDirPrefix+"*")); len(left) != c.folders {
				t.Errorf("folders left: %v, want %d", left, c.folders)
			}
		})
	}
}

// dying says whether a process has ended or was sent SIGKILL. Merely waiting for the end would
// prove nothing: a guest also stops by itself, some seconds later, when it finds its owner's sockets closed.
func dying(pid int) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return true
	}
	_, rest, _ := strings.Cut(string(status), "ShdPnd:")
	var pending uint64
	_, _ = fmt.Sscanf(rest, "%x", &pending)
	return pending&(1<<(syscall.SIGKILL-1)) != 0 || !alive(pid)
}
