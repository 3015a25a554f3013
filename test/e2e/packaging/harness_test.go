// Package packaging_test installs what packaging/ builds, and runs it. The tag lab adds the deb under
// systemd, and the tag dist, which make test-dist sets, a whole release.
package packaging_test

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/product"
)

func repo(t *testing.T, path ...string) string {
	t.Helper()
	root, err := product.Root()
	must(t, err)
	return filepath.Join(append([]string{root}, path...)...)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(text)
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o755))
	return path
}

// glob returns the files that match, and wants at least one.
func glob(t *testing.T, pattern ...string) []string {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(pattern...))
	if len(files) == 0 {
		t.Fatalf("nothing matches %s", filepath.Join(pattern...))
	}
	return files
}

// contains wants each of parts in text or, if the part starts with "!", not in it.
func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if rest, absent := strings.CutPrefix(part, "!"); strings.Contains(text, rest) == absent {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

// try runs a bash script in the repository's root, with args as $1 and up.
func try(t *testing.T, script string, args ...string) (output string, code int) {
	t.Helper()
	var out bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "bash", append([]string{"-eo", "pipefail", "-c", script, "bash"}, args...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = repo(t), &out, &out
	// The settings of a make that runs the tests must not reach an installation.
	cmd.Env = append(os.Environ(), "MAKEFLAGS=", "PREFIX=", "DESTDIR=", "SYSCONFDIR=")
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		must(t, err)
	}
	return out.String(), cmd.ProcessState.ExitCode()
}

// sh is try, and ends the test unless the script exits with 0.
func sh(t *testing.T, script string, args ...string) string {
	t.Helper()
	output, code := try(t, script, args...)
	if code != 0 {
		t.Fatalf("%s %q: exit code %d\n%s", script, args, code, output)
	}
	return output
}

// smallBinary spares a test that never runs the packed binary the time to compress it.
const smallBinary = "/bin/true"

// pack puts a binary of this machine's architecture into tar, deb or rpm, and returns the file.
func pack(t *testing.T, binary, version, format string) string {
	t.Helper()
	out := t.TempDir()
	sh(t, `bash packaging/scripts/manual.sh "$7" "$3"
		VERSION=$5 SOURCE_DATE_EPOCH=1700000000 bash packaging/scripts/pack.sh "$1" "$2" "$3" "$4" "$6"`,
		binary, runtime.GOARCH, t.TempDir(), out, version, format, product.Path(t))
	return glob(t, out, "*")[0]
}

// shipped lists what every installation holds under its prefix, apart from the man page and zsh's completion.
func shipped(t *testing.T) []string {
	t.Helper()
	files := []string{
		"bin/fabric_exporter", "lib/systemd/system/fabric_exporter.service", "lib/sysusers.d/fabric_exporter.conf",
		"lib/systemd/system/fabric_exporter-inventory.service", "lib/systemd/system/fabric_exporter-inventory.timer",
		"lib/systemd/system/fabric_exporter-fleet.service", "lib/systemd/system/fabric_exporter-subnet.service",
		"lib/tmpfiles.d/fabric_exporter.conf", "lib/udev/rules.d/90-fabric_exporter.rules",
		"share/bash-completion/completions/fabric_exporter", "share/doc/fabric_exporter/LICENSE", "share/doc/fabric_exporter/configure.md",
		"share/fabric_exporter/slurm/prolog", "share/fabric_exporter/slurm/epilog", "share/fabric_exporter/slurm/healthcheck",
	}
	for dir, pattern := range map[string]string{"prometheus": "*.yml", "grafana": "*.json"} {
		for _, file := range glob(t, repo(t, "dashboards", dir, pattern)) {
			files = append(files, "share/fabric_exporter/"+dir+"/"+filepath.Base(file))
		}
	}
	return files
}

// checkPackage reads a deb or an rpm with its system's own tool.
func checkPackage(t *testing.T, file, version, arch string) {
	t.Helper()
	var head, paths, configs string
	if filepath.Ext(file) == ".deb" {
		head = sh(t, `dpkg-deb -W --showformat '${Package} ${Version} ${Architecture}' "$1"`, file)
		paths = sh(t, `dpkg-deb --fsys-tarfile "$1" | tar -t | sed 's/^\.//'`, file)
		configs = sh(t, `dpkg-deb -I "$1" conffiles`, file)
		contains(t, paths, "/usr/share/zsh/vendor-completions/_fabric_exporter\n")
	} else {
		query := func(args ...string) string {
			return sh(t, `rpm --dbpath "$1" -qp "${@:2}"`, append([]string{t.TempDir(), file}, args...)...)
		}
		arch = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[arch]
		head, paths = query("--qf", "%{NAME} %{VERSION}-%{RELEASE} %{ARCH}"), query("-l")
		configs = strings.ReplaceAll(query("--qf", `[%{FILENAMES} %{FILEFLAGS:fflags}\n]`), " cn\n", "\n") // config, noreplace
		contains(t, "\n"+paths, "/usr/share/zsh/site-functions/_fabric_exporter\n", "!\n/usr/bin\n", "!\n/usr/share\n", "!\n/usr/lib/systemd/system\n")
		contains(t, query("--requires"), "glibc >= 2.28", "!verbs", "!libfabric")
	}
	if want := "fabric-exporter " + version + "-1 " + arch; head != want {
		t.Errorf("%s is %q, want %q", file, head, want)
	}
	contains(t, configs, "/etc/fabric_exporter/config.yml\n", "/etc/default/fabric_exporter\n")
	for _, path := range append(shipped(t), "share/man/man1/fabric_exporter.1.gz") {
		contains(t, paths, "/usr/"+path+"\n")
	}
}
