package rdsinfo

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func hostWith(t *testing.T, files map[string]string) Host {
	t.Helper()
	root := t.TempDir()
	for name, content := range files {
		path := filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return Host{Sysfs: filepath.Join(root, "sys"), Procfs: filepath.Join(root, "proc")}
}

func TestStatus(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  Status
	}{
		"nothing":   {nil, Status{Family: 21, Level: 276}},
		"unloading": {map[string]string{"sys/module/rds/initstate": "going\n"}, Status{Family: 21, Level: 276}},
		"built in, with tcp": {
			map[string]string{"sys/module/rds/version": "4.0\n", "sys/module/rds_tcp/initstate": "live\n"},
			Status{Loaded: true, TCP: true, Family: 21, Level: 276},
		},
		"published numbers": {
			map[string]string{
				"sys/module/rds/initstate": "live\n", "sys/module/rds_rdma/initstate": "live\n",
				"proc/sys/net/rds/pf_rds": "28\n", "proc/sys/net/rds/sol_rds": "272\n",
			},
			Status{Loaded: true, RDMA: true, Family: 28, Level: 272},
		},
		"unreadable numbers": {map[string]string{"proc/sys/net/rds/pf_rds": "x"}, Status{Family: 21, Level: 276}},
	} {
		if got := hostWith(t, c.files).Status(); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestNoSocketWithoutTheModule(t *testing.T) {
	// Family 1 is AF_UNIX: a socket, if one were opened, would succeed.
	h := hostWith(t, map[string]string{"proc/sys/net/rds/pf_rds": "1"})
	if _, err := h.Read(); !errors.Is(err, ErrNotLoaded) {
		t.Errorf("Read: %v", err)
	}
	if _, err := h.Connections(); !errors.Is(err, ErrNotLoaded) {
		t.Errorf("Connections: %v", err)
	}
}

func TestReadClosesItsSocket(t *testing.T) {
	// An unconnected AF_UNIX socket opens on any kernel, and knows no RDS option.
	h := hostWith(t, map[string]string{"sys/module/rds/initstate": "live", "proc/sys/net/rds/pf_rds": "1"})
	before, _ := os.ReadDir("/proc/self/fd")
	s, err := h.Read()
	if err != nil || len(s.Errors) != len(Tables()) {
		t.Fatalf("got %+v, %v; want an error for each table", s, err)
	}
	if after, _ := os.ReadDir("/proc/self/fd"); len(after) != len(before) {
		t.Errorf("%d descriptors before, %d after", len(before), len(after))
	}
}

func TestRefusedSocketIsNotAbsence(t *testing.T) {
	h := hostWith(t, map[string]string{"sys/module/rds/initstate": "live", "proc/sys/net/rds/pf_rds": "9999"})
	if _, err := h.Read(); err == nil || errors.Is(err, ErrNotLoaded) {
		t.Errorf("got %v, want a failure", err)
	}
}
