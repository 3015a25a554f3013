package soak_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/product"
)

const module = "github.com/fabric-exporter/fabric_exporter"

const sanitizerFlags = `package %s

// #cgo CFLAGS: -O1 -fsanitize=address,undefined
// #cgo LDFLAGS: -fsanitize=address,undefined
import "C"
`

// sanitized builds the program with its own C under AddressSanitizer and UBSan. An overlay gives the
// flags to those packages alone, where CGO_CFLAGS would have all that imports net built again.
func sanitized(t *testing.T) string {
	root, err := product.Root()
	must(t, err)
	run := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir, cmd.Stderr = root, os.Stderr
		output, err := cmd.Output()
		must(t, err)
		return string(output)
	}
	dir, replace := t.TempDir(), map[string]string{}
	for line := range strings.Lines(run("list", "-f", "{{if .CgoFiles}}{{.Name}} {{.Dir}}{{end}}", module+"/probe/...")) {
		name, folder, _ := strings.Cut(strings.TrimSpace(line), " ")
		replace[filepath.Join(folder, "sanitize.go")] = rig.WriteFile(t, filepath.Join(dir, name+".go"), fmt.Sprintf(sanitizerFlags, name))
	}
	overlay, err := json.Marshal(struct{ Replace map[string]string }{replace})
	must(t, err)
	program := filepath.Join(dir, "fabric_exporter")
	run("build", "-buildvcs=false", "-ldflags=-w", "-overlay", rig.WriteFile(t, filepath.Join(dir, "overlay.json"), string(overlay)), "-o", program, "./cmd/fabric_exporter")
	built, err := os.ReadFile(program)
	must(t, err)
	if !bytes.Contains(built, []byte("__asan_report_load")) || !bytes.Contains(built, []byte("__ubsan_handle")) {
		t.Fatal("the program is not instrumented")
	}
	return program
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
