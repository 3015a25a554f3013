package slurm

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// The controller's answers are tested with a real Slurm, which has no accounting there.
func TestLookupInTheAccounting(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	for rows, want := range map[string]string{
		`1000|1100|gpu[1-2]`: "[gpu[1-2]] 1000 1101",
		`1200|1300|gpu3\n1000|1100|gpu[1-2]\nUnknown|Unknown|None assigned`: "[gpu3 gpu[1-2]] 1000 1301",
		`None|1100|None assigned`: "has not run",
		``:                        "scontrol: ",
	} {
		script := "#!/bin/sh\n[ \"$SLURM_TIME_FORMAT $2\" = '%s 7_1' ] && printf '" + rows + "\\n'"
		if err := os.WriteFile(filepath.Join(dir, "sacct"), []byte(script), 0o700); err != nil {
			t.Fatal(err)
		}
		job, err := Lookup(t.Context(), "7_1")
		if got := fmt.Sprint(job.Nodes, job.Start.Unix(), job.End.Unix(), err); !strings.Contains(got, want) {
			t.Errorf("%q gives %s", rows, got)
		}
	}
	if _, err := Lookup(t.Context(), "--all"); err == nil || !strings.Contains(err.Error(), "not a job's number") {
		t.Errorf("a flag gives %v", err)
	}
}
