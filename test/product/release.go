package product

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// FirstReleaseCommit is the commit that later releases must keep working with.
const FirstReleaseCommit = "5f1a6bd"

// FirstRelease returns the path of the first release's program, or ends the test. It is built from the
// repository's history, once, and kept under the user's cache folder.
func FirstRelease(t testing.TB) string {
	t.Helper()
	path, err := BuildFirstRelease(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// BuildFirstRelease is FirstRelease for a program that is not a test.
func BuildFirstRelease(ctx context.Context) (string, error) {
	path, err := buildCommit(ctx, FirstReleaseCommit)
	if err != nil {
		return "", fmt.Errorf("build the first release, which needs the repository's history (git fetch --unshallow): %w", err)
	}
	return path, nil
}

func buildCommit(ctx context.Context, commit string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "fabric_exporter", "releases")
	path := filepath.Join(dir, "fabric_exporter-"+commit)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	source, err := os.MkdirTemp(dir, "source")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(source)
	const script = `git -C "$1" archive "$2" | tar -x && go build -buildvcs=false -trimpath -o program ./cmd/fabric_exporter`
	cmd := exec.CommandContext(ctx, "bash", "-o", "pipefail", "-c", script, "bash", root, commit)
	cmd.Dir = source
	// cgo's cached output names its source's folder. With the checkout's own flags, the linters would be handed this one's.
	cmd.Env = append(cmd.Environ(), "CGO_CPPFLAGS="+os.Getenv("CGO_CPPFLAGS")+" -DRELEASE_"+commit)
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return path, os.Rename(filepath.Join(source, "program"), path)
}
