package dashboards_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/dashboards"
)

func shipped(t *testing.T) map[string][]byte {
	t.Helper()
	files, err := dashboards.Files(dashboards.Shipped())
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestCommittedFilesAreCurrent(t *testing.T) {
	files := shipped(t)
	for name, want := range files {
		if got, err := os.ReadFile(name); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s is stale (%v): run go generate ./dashboards", name, err)
		}
	}
	for _, pattern := range []string{"grafana/*", "prometheus/*"} {
		names, _ := filepath.Glob(pattern)
		for _, name := range names {
			if files[name] == nil {
				t.Errorf("%s is no longer generated", name)
			}
		}
	}
}
