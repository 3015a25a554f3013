package probe_test

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// The kernel keeps the environment that the process started with.
func TestImportingChangesNoVariable(t *testing.T) {
	started, err := os.ReadFile("/proc/self/environ")
	if err != nil {
		t.Fatal(err)
	}
	for _, variable := range atStart {
		if !slices.Contains(strings.Split(string(started), "\x00"), variable) {
			t.Errorf("%s was set by an import", variable)
		}
	}
}

// atStart is read after every imported package's init, and before any test.
var atStart = os.Environ()
