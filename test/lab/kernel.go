package lab

import (
	"bytes"
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

//go:embed boot/kernel.sh
var kernelScript string

// cachedKernel returns a folder with vmlinuz, initrd and lib/modules, and makes it on first use.
// The folder gets its name only when it is whole.
func cachedKernel(ctx context.Context, series Kernel, log io.Writer) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "fabric_exporter", "kernels")
	recipe := sha256.Sum256([]byte(kernelScript))
	dir := filepath.Join(cache, fmt.Sprintf("%s-%x", series, recipe[:4]))
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}

	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", err
	}
	lock, err := lockFile(ctx, filepath.Join(cache, "lock"), log)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	removeStale(cache, "partial-")
	partial, err := os.MkdirTemp(cache, "partial-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(partial)

	fmt.Fprintf(log, "lab: downloading Debian's Linux %s into %s\n", series, dir)
	if err := runGroup(ctx, partial, kernelScript, string(series)); err != nil {
		return "", fmt.Errorf("fetch Linux %s: %w", series, err)
	}
	return dir, os.Rename(partial, dir)
}

// runGroup runs a script in a folder. Its children too end with the context or with this process.
func runGroup(ctx context.Context, dir, script, arg string) error {
	// Pdeathsig would reach only the shell. Instead a watcher waits for the end of
	// a pipe that this process holds open, and then kills the process group.
	const watched = `{ read -r <&3; kill -KILL 0; } >/dev/null 2>&1 & exec bash -c "$0" bash "$1" 3<&-`
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer reader.Close()
	defer writer.Close()
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, "bash", "-c", watched, script, arg)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &output, &output
	cmd.ExtraFiles = []*os.File{reader}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = writer.Close
	if err := cmd.Run(); err != nil {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return fmt.Errorf("%w\n%s", err, &output)
	}
	return nil
}
