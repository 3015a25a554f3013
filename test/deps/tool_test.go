package deps

import (
	"os/exec"
	"strings"
	"testing"
)

// TestToolWithoutConda runs the script on pretended machines, where conda-forge is out of reach.
func TestToolWithoutConda(t *testing.T) {
	const goInstall = `echo "go $*" >&2; mkdir -p "$GOBIN"; : >"$GOBIN/helm"; chmod +x "$GOBIN/helm"`
	for _, c := range []struct {
		name, tool string
		programs   map[string]string
		code       int
		output     string
	}{
		{"no zig", "zig", nil, 1, "Install micromamba"},
		{"another zig", "zig", map[string]string{"zig": "echo 0.11.0"}, 1, "needs zig 0.15.2"},
		{"the user's zig", "zig", map[string]string{"zig": "echo 0.15.2"}, 0, "/zig\n"},
		{"helm from source", "helm", map[string]string{"go": goInstall}, 0, "go install helm.sh/helm/v4/cmd/helm@v4.2.0"},
		{"micromamba fails", "helm", map[string]string{"go": goInstall, "micromamba": "exit 1"}, 0, "/helm-4.2.0/bin/helm\n"},
		{"unknown tool", "hammer", nil, 2, "usage"},
	} {
		t.Run(c.name, func(t *testing.T) {
			bin := pretendPath(t, c.programs, "mkdir", "flock", "rm", "chmod")
			cmd := exec.Command("bash", "tool.sh", c.tool)
			cmd.Env = []string{"PATH=" + bin, "HOME=" + t.TempDir()}
			output, _ := cmd.CombinedOutput()
			if code := cmd.ProcessState.ExitCode(); code != c.code || !strings.Contains(string(output), c.output) {
				t.Errorf("exit code %d and %q, want %d and %q", code, output, c.code, c.output)
			}
		})
	}
}
