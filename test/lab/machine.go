package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"

	"github.com/fabric-exporter/fabric_exporter/test/product"
)

const runDirPrefix = "fabric-lab-run-"

func lockPath() string { return filepath.Join(os.TempDir(), "fabric-lab.lock") }

// checkMachine says what this machine lacks to run a lab.
func checkMachine() error {
	if runtime.GOARCH != "amd64" {
		return fmt.Errorf("guests run this machine's programs on an amd64 kernel, and this is %s", runtime.GOARCH)
	}
	root, err := product.Root()
	if err != nil {
		return err
	}
	output, err := exec.Command("bash", filepath.Join(root, "test", "deps", "install.sh"), "--check", "lab").CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s (make deps-lab installs them): %w", strings.TrimSpace(string(output)), err)
	}
	return nil
}

// lockFile takes an exclusive lock, which lasts until the file is closed or the process ends.
func lockFile(ctx context.Context, path string, log io.Writer) (*os.File, error) {
	// With fs.protected_regular, O_CREAT is refused on another user's file in /tmp.
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		file, err = os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o644)
	}
	if err != nil {
		return nil, err
	}
	fd := int(file.Fd())
	if syscall.Flock(fd, syscall.LOCK_EX|syscall.LOCK_NB) == nil {
		return file, nil
	}
	fmt.Fprintf(log, "lab: waiting for the lab that holds %s\n", path)

	// Polling would lose every turn to waiters that block. A blocked flock cannot
	// be cancelled, so an abandoned wait gives the lock back when it gets it.
	locked := make(chan error)
	go func() {
		err := syscall.Flock(fd, syscall.LOCK_EX)
		select {
		case locked <- err:
		case <-ctx.Done():
			file.Close()
		}
	}()
	select {
	case err = <-locked:
		if err == nil {
			return file, nil
		}
		file.Close()
	case <-ctx.Done():
		err = ctx.Err()
	}
	return nil, fmt.Errorf("wait for %s: %w", path, err)
}

// newRunDir makes the lab's folder. The caller holds the lock, so any other such folder was left by a killed process.
func newRunDir() (string, error) {
	removeStale(os.TempDir(), runDirPrefix)
	return os.MkdirTemp("", runDirPrefix)
}

func removeStale(dir, prefix string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			_ = os.RemoveAll(filepath.Join(dir, entry.Name())) // another user's stays
		}
	}
}

var virtualisationFlag = regexp.MustCompile(`(?m)^flags\s*:.* (vmx|svm)( |$)`)

// hasKVM wants the CPU's word too: some sandboxes offer a /dev/kvm that cannot boot an ordinary kernel.
func hasKVM() bool {
	cpuinfo, err := os.ReadFile("/proc/cpuinfo")
	const readWrite = 6
	return err == nil && virtualisationFlag.Match(cpuinfo) && syscall.Access("/dev/kvm", readWrite) == nil
}

// startTied starts a command that the kernel kills when this process ends. The channel gives the result of Wait.
func startTied(cmd *exec.Cmd) (<-chan error, error) {
	// Its own process group keeps a terminal's Ctrl-C from it, so that its owner can shut down in order.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	started, ended := make(chan error), make(chan error, 1)
	go func() {
		// Pdeathsig follows the parent thread, which must therefore live as long as the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			ended <- cmd.Wait()
		}
	}()
	return ended, <-started
}
