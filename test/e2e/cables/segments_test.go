package cables_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/links"
	tables "github.com/fabric-exporter/fabric_exporter/internal/subnet"
	"github.com/fabric-exporter/fabric_exporter/internal/sysfs/sysfstest"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

// A real subnet manager answers with whole tables, in segments. Neither ibsim nor the lab can carry those.
func TestTablesThatComeInSegments(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	build := exec.CommandContext(t.Context(), "gcc", "-Wall", "-Wextra", "-Werror", "-Wno-unused-parameter", "-shared", "-fPIC",
		"-o", filepath.Join(dir, "libibumad.so.3"), "testdata/umad.c")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	tree := sysfstest.New(t, "[class/infiniband/mlx5_0/ports/1]\nstate = 4: ACTIVE\nlink_layer = InfiniBand\nsm_lid = 0x1")
	path := filepath.Join(dir, "subnet.json")
	p := rig.Launch(t, []string{"LD_LIBRARY_PATH=" + dir}, "inventory", "--subnet", "--path.sysfs", tree.Root, "--subnet.file", path)
	rig.Equal(t, "the exit code", p.Wait(), 0)
	rig.Equal(t, "whether it tells of the counters", strings.Contains(p.Output(), "2 of 2 switches did not give their error counters, left first."), true)

	file, err := tables.Read(path)
	if err != nil {
		t.Fatal(err)
	}
	index := tables.NewIndex(file.Subnets, time.Now())
	out, back, _ := index.Paths(links.Route{GUID: "0x0000000000000067", LID: 103, PeerLID: 240})
	rig.Equal(t, "the path out", out, "0x0000000000000001@3 0x0000000000000002@41")
	rig.Equal(t, "the path back", back, "0x0000000000000002@40 0x0000000000000001@41")
	name, port := index.Place("0x00000000000000f0")
	rig.Equal(t, "the place of a host on a switch without a name", name+" "+port, "0x0000000000000002 40")
}

func TestASubnetThatCannotBeReadWritesNoFile(t *testing.T) {
	t.Parallel()
	tree, path := sysfstest.New(t, "[class/infiniband/mlx5_0/ports/1]\nstate = 4: ACTIVE\nlink_layer = Ethernet"), filepath.Join(t.TempDir(), "subnet.json")
	p := rig.Launch(t, nil, "inventory", "--subnet", "--path.sysfs", tree.Root, "--subnet.file", path)
	rig.Equal(t, "the exit code", p.Wait(), 1)
	if _, err := tables.Read(path); err == nil || !strings.Contains(p.Output(), "no active InfiniBand port. On RoCE, set paths") {
		t.Errorf("it said %q, and reading the file gives %v", p.Output(), err)
	}
}
