//go:build cgo

package device

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestARemovalIsToldAlsoInAFolderThatCameLater(t *testing.T) {
	dir, told := filepath.Join(t.TempDir(), "infiniband"), make(chan struct{}, 16)
	r := removals{dir: dir, tell: func() { told <- struct{}{} }}
	defer r.close()
	if r.watch(); r.events != nil {
		t.Error("a host without devices spends a descriptor on them")
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	file := filepath.Join(dir, "uverbs0")
	for range 2 {
		must(os.Mkdir(dir, 0o755))
		must(os.WriteFile(file, nil, 0o600))
		r.watch()
		r.watch()
		for _, path := range []string{file, dir} {
			must(os.Remove(path))
			select {
			case <-told:
			case <-time.After(time.Minute):
				t.Fatalf("nothing told that %s has gone", path)
			}
		}
	}
}
