package packaging_test

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/product"
)

func TestTarballInstalls(t *testing.T) {
	source := t.TempDir()
	sh(t, `tar -xf "$1" -C "$2" --strip-components 1`, pack(t, smallBinary, "1.0.0", "tar"), source)
	const install = `umask 077; PREFIX=$2 DESTDIR=$3 "$1/packaging/install.sh"`

	for _, c := range []struct{ given, prefix, etc string }{
		{"", "/usr/local", "/etc"},
		{"/opt/fabric/", "/opt/fabric", "/opt/fabric/etc"},
	} {
		root := filepath.Join(t.TempDir(), "with space")
		sh(t, install, source, c.given, root)
		for _, path := range append(shipped(t), "share/man/man1/fabric_exporter.1", "share/zsh/site-functions/_fabric_exporter") {
			if read(t, root, c.prefix, path) == "" {
				t.Errorf("%s is empty", path)
			}
		}
		if hidden := sh(t, `find "$1" ! -perm -o=r`, root); hidden != "" {
			t.Errorf("the daemon's user cannot read:\n%s", hidden)
		}
		config := c.etc + "/fabric_exporter/config.yml"
		contains(t, read(t, root, c.prefix, "lib/systemd/system/fabric_exporter.service"),
			"\nExecStart="+c.prefix+"/bin/fabric_exporter serve --config.file="+config, "\nEnvironmentFile=-"+c.etc+"/default/fabric_exporter\n")
		contains(t, read(t, root, c.prefix, "share/fabric_exporter/slurm/healthcheck"), "}"+c.prefix+"/bin:", ":-"+c.etc+"/default/fabric_exporter}")
		contains(t, read(t, root, c.prefix, "share/man/man1/fabric_exporter.1"), `\- Prometheus exporter`, "--host.name", "--transport", config, "!go version")
		contains(t, sh(t, `PATH=${2%/*}:$PATH; . "$1/share/bash-completion/completions/fabric_exporter"
			COMP_WORDS=(fabric_exporter probe --transp) COMP_CWORD=2; _fabric_exporter_bash_autocomplete; echo "${COMPREPLY[@]}"`, root+c.prefix, product.Path(t)), "--transport")

		edited := []string{write(t, root+config, "edited"), write(t, root+c.etc+"/default/fabric_exporter", "edited")}
		sh(t, install, source, c.given, root)
		for _, file := range edited {
			if read(t, file) != "edited" {
				t.Errorf("a second installation replaced %s", file)
			}
		}
	}

	for _, prefix := range []string{"relative", "/a b", "/a#b"} {
		root := t.TempDir()
		output, code := try(t, install, source, prefix, root+"/")
		if left, _ := os.ReadDir(root); code != 1 || len(left) > 0 || !strings.Contains(output, "must be absolute") {
			t.Errorf("PREFIX=%s: exit code %d, %d files and %q", prefix, code, len(left), output)
		}
	}
}

func TestPackages(t *testing.T) {
	for _, format := range []string{"deb", "rpm"} {
		for version, want := range map[string]string{"1.0.0-rc.1": "1.0.0~rc.1", "1.0.0-3-gabc1234-dirty": "1.0.0+3.gabc1234+dirty"} {
			checkPackage(t, pack(t, smallBinary, version, format), want, runtime.GOARCH)
		}
	}
}

func TestShippedConfiguration(t *testing.T) {
	shipped := read(t, repo(t, "packaging/etc/config.yml"))
	examples := regexp.MustCompile(`(?m)^( *)#([^#])`).ReplaceAllString(shipped, "$1$2")
	contains(t, examples, "\nmodules:\n", "\n  fanout:")
	for _, text := range []string{shipped, examples} {
		sh(t, `"$1" --config.check --config.file "$2"`, product.Path(t), write(t, filepath.Join(t.TempDir(), "config.yml"), text))
	}
}

// The lab shows what the kernel makes of the unit. This shows that no line which could widen it has changed.
func TestTheDaemonsUnitHasTheFirstReleasesRights(t *testing.T) {
	const unit = "packaging/systemd/fabric_exporter.service"
	settings := func(text string) []string {
		_, service, _ := strings.Cut(text, "[Service]")
		service, _, _ = strings.Cut(service, "[Install]")
		return regexp.MustCompile(`(?m)^\w+=.*$`).FindAllString(service, -1)
	}
	first := settings(sh(t, `git show "$1:$2"`, product.FirstReleaseCommit, unit))
	if now := settings(read(t, repo(t, unit))); len(first) < 30 || !slices.Equal(first, now) {
		t.Errorf("it was %q, and is %q", first, now)
	}
}
