// Package deps holds the list of system packages and the scripts that install them.
package deps

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// TestInstall runs the script on pretended machines: its PATH holds only the programs of each case.
func TestInstall(t *testing.T) {
	const (
		user          = "echo 1000"
		onlyPromTools = `printf 'prometheus=installed prometheus-alertmanager=config-files prometheus-node-exporter=installed qperf=installed '`
	)
	// The script reads the list beside it. With one of the test's own, a new package changes no case.
	script := filepath.Join(t.TempDir(), "install.sh")
	original, err := filepath.Abs("install.sh")
	if err == nil {
		err = errors.Join(os.Symlink(original, script), os.WriteFile(filepath.Join(filepath.Dir(script), "packages.txt"), []byte(
			"# A comment.\nbuild  gcc libc6-dev libibverbs-dev\n\ndemo   prometheus\ntest   prometheus prometheus-alertmanager\ntest   chromium qperf\n"), 0o600))
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name, args string
		programs   map[string]string
		code       int
		output     string
	}{
		{"headers are enough for a build", "build", map[string]string{"gcc": "while read -r _; do :; done"}, 0, ""},
		{"nothing is missing", "demo", map[string]string{"dpkg-query": onlyPromTools}, 0, ""},
		{"not Debian", "build", nil, 1, "equivalents: gcc libc6-dev libibverbs-dev"},
		{"no sudo", "test", map[string]string{"dpkg-query": onlyPromTools, "apt-get": "", "id": user}, 1,
			"no sudo. Install these Debian packages, or your system's equivalents: prometheus-alertmanager chromium"},
		{"sudo", "demo", map[string]string{"apt-get": "", "id": user, "sudo": `echo "sudo $*"`}, 0,
			"Installing missing packages through sudo: prometheus\nsudo bash -s -- prometheus\n"},
		{"sudo refuses", "demo", map[string]string{"apt-get": "", "id": user, "sudo": "exit 1"}, 1, "equivalents: prometheus"},
		{"check", "--check demo demo", nil, 1, "missing Debian packages: prometheus\n"},
		{"unknown purpose", "lunch", nil, 2, "no purpose 'lunch'"},
	} {
		t.Run(c.name, func(t *testing.T) {
			bin := pretendPath(t, c.programs, "awk", "dirname")
			cmd := exec.Command("bash", append([]string{script}, strings.Fields(c.args)...)...)
			cmd.Env = []string{"PATH=" + bin}
			output, _ := cmd.CombinedOutput()
			if code := cmd.ProcessState.ExitCode(); code != c.code || !strings.Contains(string(output), c.output) || (c.output == "" && len(output) > 0) {
				t.Errorf("exit code %d and %q, want %d and %q", code, output, c.code, c.output)
			}
		})
	}
}

// pretendPath returns a folder for PATH that holds only these scripts, and those of this machine's programs that are named.
func pretendPath(t *testing.T, scripts map[string]string, programs ...string) string {
	t.Helper()
	bin := t.TempDir()
	for _, name := range programs {
		path, err := exec.LookPath(name)
		if err == nil {
			err = os.Symlink(path, filepath.Join(bin, name))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	for name, script := range scripts {
		if err := os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\n"+script+"\n"), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return bin
}
