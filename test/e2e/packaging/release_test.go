//go:build lab && dist

package packaging_test

import (
	"debug/elf"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/lab"
)

const releaseVersion = "1.2.3"

// TestRelease builds the last commit as a user would, in clones, and runs all that comes out.
func TestRelease(t *testing.T) {
	revision := strings.TrimSpace(sh(t, "git rev-parse HEAD"))
	clone := func() string {
		dir := filepath.Join(t.TempDir(), "clone")
		sh(t, `git clone -q "file://$PWD" "$1"; cd "$1"; git checkout -q "$2"; git tag -f "v$3"`, dir, revision, releaseVersion)
		return dir
	}
	source := clone()
	sh(t, `make -C "$1" dist`, source)
	dist := filepath.Join(source, "dist")
	unpack := func(arch string) string {
		dir := t.TempDir()
		sh(t, `tar -xf "$1" -C "$2" --strip-components 1`, filepath.Join(dist, "fabric_exporter-"+releaseVersion+".linux-"+arch+".tar.gz"), dir)
		return filepath.Join(dir, "fabric_exporter")
	}
	binaries := map[string]string{"amd64": unpack("amd64"), "arm64": unpack("arm64")}

	t.Run("files", func(t *testing.T) {
		if checked := sh(t, `cd "$1"; sha256sum -c SHA256SUMS`, dist); strings.Count(checked, ": OK") != 7 {
			t.Errorf("want three files for each architecture, and the chart:\n%s", checked)
		}
		for arch, cpu := range map[string]string{"amd64": "x86_64", "arm64": "aarch64"} {
			checkPackage(t, glob(t, dist, "*_"+arch+".deb")[0], releaseVersion, arch)
			checkPackage(t, glob(t, dist, "*."+cpu+".rpm")[0], releaseVersion, arch)
			checkLinking(t, binaries[arch])
		}
		contains(t, sh(t, `"$(bash test/deps/tool.sh helm)" template "$1" --set prometheusRule.enabled=true,dashboards.enabled=true`, glob(t, dist, "*.tgz")[0]),
			"fabric-exporter:"+releaseVersion, "alert: ", "grafana_dashboard")
	})

	for arch, runner := range map[string][]string{"amd64": nil, "arm64": {"qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"}} {
		t.Run("tcp probe on "+arch, func(t *testing.T) {
			command := append(runner, binaries[arch])
			contains(t, sh(t, `"$@" --version`, command...), "version "+releaseVersion+" ", revision, "linux/"+arch)
			address := serve(t, append(command, "--web.listen-address=127.0.0.1:0")...)
			contains(t, sh(t, `curl -sS --noproxy '*' "http://$1/metrics" | grep ^fabric_exporter_build_info`, address),
				`version="`+releaseVersion+`"`, `revision="`+revision+`"`)
			contains(t, sh(t, `"${@:2}" probe "$1" --test send_lat --transport tcp --timeout 60s --json`, append([]string{address}, command...)...), `"success":true`)
		})
	}

	t.Run("reproducible", func(t *testing.T) {
		other, began := clone(), time.Now()
		sh(t, `umask 077; cd "$1"; git checkout -qb other; XDG_CACHE_HOME=$2 GOCACHE=$2/go TZ=Asia/Tokyo make dist`, other, t.TempDir())
		t.Logf("make dist with empty caches took %s", time.Since(began).Round(time.Second))
		if first, second := read(t, dist, "SHA256SUMS"), read(t, other, "dist", "SHA256SUMS"); first != second {
			t.Errorf("two builds differ:\n%s\n%s", first, second)
		}
	})

	t.Run("lab", func(t *testing.T) {
		staged := t.TempDir()
		sh(t, `make -C "$1" install PREFIX=/opt/fabric DESTDIR="$2"`, source, staged)
		image := buildImage(t, source)
		nextRPM := pack(t, binaries["amd64"], "9.0.0", "rpm")
		l := lab.New(t, lab.Options{Systemd: true})
		checkService(t, l, glob(t, dist, "*_amd64.deb")[0])

		// From here on b's service is the peer.
		t.Run("rpm", func(t *testing.T) { checkRPM(t, l, glob(t, dist, "*.x86_64.rpm")[0], nextRPM) })
		for name, binary := range map[string]string{"tarball": binaries["amd64"], "make install": staged + "/opt/fabric/bin/fabric_exporter"} {
			t.Run(name, func(t *testing.T) {
				must(t, l.Guest("a").Put(t.Context(), binary))
				contains(t, l.Guest("a").MustRun(t, "cd /; fabric_exporter probe b --timeout 60s --iterations 5 --json"), `"success":true`, `"transport":"rc"`)
			})
		}
		t.Run("late module", func(t *testing.T) { checkLateModule(t, l) })
		t.Run("image", func(t *testing.T) { checkImage(t, l, image) })
	})
}

// checkLinking wants a binary that needs only glibc, and nothing of it from after 2.28.
func checkLinking(t *testing.T, binary string) {
	t.Helper()
	file, err := elf.Open(binary)
	must(t, err)
	defer file.Close()
	libraries, err := file.ImportedLibraries()
	must(t, err)
	for _, library := range libraries {
		if !slices.Contains([]string{"libc.so.6", "libdl.so.2", "libpthread.so.0", "libresolv.so.2", "libm.so.6"}, library) && !strings.HasPrefix(library, "ld-linux") {
			t.Errorf("%v needs %s to start", file.Machine, library)
		}
	}
	symbols, err := file.ImportedSymbols()
	must(t, err)
	highest := 0
	for _, symbol := range symbols {
		var minor int
		if _, err := fmt.Sscanf(symbol.Version, "GLIBC_2.%d", &minor); (err != nil && symbol.Version != "") || minor > 28 {
			t.Errorf("%v needs %s of %s", file.Machine, symbol.Name, symbol.Version)
		}
		highest = max(highest, minor)
	}
	if highest == 0 {
		t.Errorf("%v does not use glibc, so it has no verbs", file.Machine)
	}
	t.Logf("%v needs glibc 2.%d: %v", file.Machine, highest, libraries)
}
