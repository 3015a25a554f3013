// Package product builds this repository's programs for the tests and tools that run them.
package product

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

// Options say what to build and how. The zero value is the product as users build it.
type Options struct {
	Package string // relative to the repository's root; the default is ./cmd/fabric_exporter
	Race    bool   // with the race detector
	NoCgo   bool   // with CGO_ENABLED=0
}

// startDir is read before any test can change directory.
var startDir, errStartDir = os.Getwd()

var built = struct {
	sync.Mutex
	paths map[Options]string
}{paths: map[Options]string{}}

// Root returns the root of the repository that the process was started in.
func Root() (string, error) {
	if errStartDir != nil {
		return "", errStartDir
	}
	for dir := startDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "test", "product", "product.go")); err == nil {
			return dir, nil
		}
	}
	return "", fmt.Errorf("%s is outside the fabric_exporter repository: run this from a checkout", startDir)
}

// Path builds the product and returns its path, or ends the test.
func Path(t testing.TB) string {
	t.Helper()
	return MustBuild(t, Options{})
}

// MustBuild is Build, and ends the test on an error.
func MustBuild(t testing.TB, opts Options) string {
	t.Helper()
	path, err := Build(context.Background(), opts)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Build builds a program, once in each process, and returns its path under the user's cache folder.
// The file is named after the package and stays as it is while the process lives. Callers clean nothing up.
func Build(ctx context.Context, opts Options) (string, error) {
	if opts.Package == "" {
		opts.Package = "./cmd/fabric_exporter"
	}
	built.Lock()
	defer built.Unlock()
	if path, ok := built.paths[opts]; ok {
		return path, nil
	}
	path, err := build(ctx, opts)
	if err != nil {
		return "", fmt.Errorf("build %s: %w", opts.Package, err)
	}
	built.paths[opts] = path
	return path, nil
}

func build(ctx context.Context, opts Options) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	key := sha256.Sum256(fmt.Appendf(nil, "%s %+v", root, opts))
	dir := filepath.Join(cache, "fabric_exporter", "build", fmt.Sprintf("%x", key[:8]))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return "", fmt.Errorf("lock %s: %w", dir, err)
	}
	removeUnused(dir)
	listSources(root)

	// Processes share one output, which go build leaves alone while it is up to date.
	latest := filepath.Join(dir, "latest")
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-race="+strconv.FormatBool(opts.Race), "-o", latest, opts.Package)
	cmd.Dir = root
	if opts.NoCgo {
		cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0")
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}

	// go build replaces its output and never rewrites it, so a hard link keeps this version.
	own := filepath.Join(dir, strconv.Itoa(os.Getpid()))
	if err := errors.Join(os.RemoveAll(own), os.Mkdir(own, 0o755)); err != nil {
		return "", err
	}
	path := filepath.Join(own, filepath.Base(opts.Package))
	return path, os.Link(latest, path)
}

// removeUnused removes the links of processes that have ended.
func removeUnused(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && errors.Is(unix.Kill(pid, 0), unix.ESRCH) {
			_ = os.RemoveAll(filepath.Join(dir, entry.Name()))
		}
	}
}

// listSources opens every source folder. go test sees that, and so does not replay a cached
// result after a change to a program that the test runs but does not import.
func listSources(root string) {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		return nil
	})
}
