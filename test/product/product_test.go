package product

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestBuildWorksFromAnyDirectory(t *testing.T) {
	t.Chdir(t.TempDir())
	path := MustBuild(t, Options{Package: "./test/lab/internal/agent", NoCgo: true})
	if filepath.Base(path) != "agent" {
		t.Errorf("%s is not named after its package", path)
	}
	if output, _ := exec.Command(path).CombinedOutput(); !strings.Contains(string(output), "usage: agent") {
		t.Errorf("the program printed %q, want its usage", output)
	}
}

func TestBuildReportsTheCompilersMessage(t *testing.T) {
	if _, err := Build(t.Context(), Options{Package: "./cmd/absent"}); err == nil || !strings.Contains(err.Error(), "not found") {
		t.Errorf("got %v, want go build's message", err)
	}
}
