package packaging_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"
)

// patience bounds every wait. Only a failing test uses it up.
const patience = 2 * time.Minute

var listening = regexp.MustCompile(`msg="Listening on" address=(\S+)\n`)

// serve runs an exporter until the test ends, and returns the address that it listens on.
func serve(t *testing.T, command ...string) string {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	defer log.Close()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Stderr = log
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the context has killed it
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if match := listening.FindStringSubmatch(read(t, log.Name())); match != nil {
			return match[1]
		}
	}
	t.Fatalf("%v does not listen:\n%s", command, read(t, log.Name()))
	return ""
}
