package contract_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/mesh/discovery"
	"github.com/fabric-exporter/fabric_exporter/test/contract"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

func fixture(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	must(t, err)
	return data
}

// recorded returns a fixture. With -update it records one that is missing, and never one that is there.
func recorded(t *testing.T, name string, record func() []byte) []byte {
	t.Helper()
	path := filepath.Join("testdata", name)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) && contract.Updating() {
		must(t, os.WriteFile(path, record(), 0o644))
	}
	return fixture(t, name)
}

// Each file lists the same hosts. Discovery only lists them: none is looked up or called.
func TestPeerFilesOfEveryFormat(t *testing.T) {
	want := []string{
		"gpu001 19879 map[rack:r1]", "gpu002 19879 map[rack:r1]", "gpu010 19879 map[rack:r1]",
		"cell01.example 9000 map[rack:r2 role:storage]", "2001:db8::1 9000 map[rack:r2 role:storage]", "192.0.2.7 19879 map[]",
	}
	folder, err := filepath.Abs("testdata/peers")
	must(t, err)
	server := httptest.NewServer(http.FileServer(http.Dir(folder)))
	t.Cleanup(server.Close)
	for name, source := range map[string]string{
		"file_sd in JSON":      "files: [file_sd.json]",
		"file_sd in YAML":      "files: [file_sd.yml]",
		"a plain file":         "files: [hosts]",
		"Open MPI's host file": "files: [openmpi]",
		"MPICH's host file":    "files: [mpich]",
		"http_sd":              "http: ['" + server.URL + "/file_sd.json']",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, err := config.Parse(filepath.Join(folder, "config.yml"), []byte("peers: {"+source+"}"))
			must(t, err)
			watcher := discovery.NewWatcher(discovery.Options{}, nil, func() {})
			defer watcher.Close()
			watcher.Apply(c.Peers)
			rig.Eventually(t, func() (bool, string) { return len(watcher.List().Sources) > 0, "the source is not read" })
			must(t, watcher.List().Sources[0].Err)
			var got []string
			for _, peer := range watcher.List().Peers {
				got = append(got, fmt.Sprint(peer.Target.Host, " ", peer.Target.Port, " ", peer.Labels.Map()))
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("an earlier release read other hosts (-then +now):\n%s", diff)
			}
		})
	}
}
