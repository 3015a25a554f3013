// Package ofi tests the ofi transport through the real program, and finds the second libfabric for tests.
package ofi

import (
	"os"
	"path/filepath"
	"testing"
)

// Libfabric2 returns the folder into which libfabric2.sh installs release 2.x, for LD_LIBRARY_PATH.
// Without it the test skips, or in CI fails.
func Libfabric2(t testing.TB) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	dir := filepath.Join(cache, "fabric_exporter", "libfabric2", "lib")
	if _, err := os.Stat(filepath.Join(dir, "libfabric.so.1")); err != nil {
		const missing = "libfabric 2.x is not installed: install micromamba, and run make libfabric2"
		if os.Getenv("CI") != "" {
			t.Fatal(missing)
		}
		t.Skip(missing)
	}
	return dir
}
