package maintenance

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

var noon = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

func TestAPeriodKeepsItsStartWhileItRuns(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	path := filepath.Join(t.TempDir(), "state", "maintenance.json")
	for _, step := range []struct{ at, since time.Duration }{{0, 0}, {time.Hour, 0}, {4 * time.Hour, 4 * time.Hour}} {
		want := Period{noon.Add(step.since), noon.Add(step.at + 2*time.Hour)}
		if _, err := Start(path, 2*time.Hour, noon.Add(step.at)); err != nil {
			t.Fatal(err)
		}
		if got, err := Read(path); got != want || err != nil {
			t.Errorf("after %s: %+v and %v, want %+v", step.at, got, err, want)
		}
	}
	for name, want := range map[string]os.FileMode{path: 0o644, filepath.Dir(path): 0o755} {
		if info, err := os.Stat(name); err != nil || info.Mode().Perm() != want {
			t.Errorf("the daemon's user may not read %s: %v, %v", name, info.Mode(), err)
		}
	}
	for range 2 {
		if err := Stop(path); err != nil {
			t.Error(err)
		}
	}
	if got, err := Read(path); got.Covers(noon) || err != nil {
		t.Errorf("after the end: %+v and %v", got, err)
	}
}

func TestFiles(t *testing.T) {
	for text, problem := range map[string]string{
		// Version 1 must open in every later release.
		`{"version":1,"since":"2027-01-01T11:00:00Z","until":"2027-01-01T14:00:00+01:00"}` + "\r\n": "",
		`{"version":2,"until":"2027-01-01T13:00:00Z"}`:                                              "has version 2",
		`{"version":1}`:                    `has no "until"`,
		`{"version":1,"until":"tomorrow"}`: "is not a maintenance file",
		"":                                 "is not a maintenance file",
	} {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := Read(path)
		if got.Covers(noon) != (problem == "") || (problem != "" && (err == nil || !strings.Contains(err.Error(), path+" "+problem))) {
			t.Errorf("%s: %+v and %v", text, got, err)
		}
	}
}

func TestTheLabel(t *testing.T) {
	for value, want := range map[string]bool{"true": true, "True": true, "yes": true, "false": false, "": false} {
		labels := map[string]string{"Maintenance": value, "rack": "r1"}
		if Labelled(labels) != want {
			t.Errorf("%q: labelled is %t", value, Labelled(labels))
		}
	}
}
