//go:build lab && dist

package packaging_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/lab"
)

type image struct {
	root       string
	uid, gid   string
	entrypoint []string
}

// buildImage carries out the Containerfile with mmdebstrap, since a container engine may be missing.
func buildImage(t *testing.T, source string) image {
	t.Helper()
	var img image
	var args []string
	hook := func(script string) { args = append(args, "--customize-hook="+script) }
	text := strings.NewReplacer("\\\n", "", "${TARGETARCH}", "amd64").Replace(read(t, source, "packaging/container/Containerfile"))
	for line := range strings.Lines(text) {
		instruction, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch instruction {
		case "", "#", "ARG", "EXPOSE":
		case "FROM":
			if rest != "debian:12-slim" {
				t.Fatalf("this test cannot stand in for %s", rest)
			}
		case "RUN":
			hook(`chroot "$1" sh -c ` + lab.Quote(rest))
		case "COPY":
			from, to, _ := strings.Cut(rest, " ")
			hook("upload " + filepath.Join(source, from) + " " + to)
			hook(`chmod 755 "$1"` + to)
		case "USER":
			img.uid, img.gid, _ = strings.Cut(rest, ":")
		case "ENTRYPOINT":
			must(t, json.Unmarshal([]byte(rest), &img.entrypoint))
		default:
			t.Fatalf("this test cannot carry out %s", line)
		}
	}
	if img.uid == "" || img.uid == "0" || img.uid == "root" {
		t.Fatalf("the image runs as root")
	}
	// A tar keeps the owners and the file capability, whoever runs the test.
	img.root = filepath.Join(t.TempDir(), "image.tar")
	sh(t, `mmdebstrap --variant=minbase --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' "${@:2}" bookworm "$1"`,
		append([]string{img.root}, args...)...)
	return img
}

// checkImage runs the daemon in guest a as a runtime would: in the image's read-only root, as its user,
// with the host's network and devices, and with a small memlock limit.
func checkImage(t *testing.T, l *lab.Lab, img image) {
	a := l.Guest("a")
	a.MustRun(t, `mkdir /image; mount -t tmpfs -o size=400m,mode=755 tmpfs /image
		tar -x --xattrs --xattrs-include='*' -f `+share(t, l, img.root)+` -C /image
		cp /etc/hosts /image/etc/hosts; mkdir /image/dev/infiniband; mount -o remount,ro /image
		mount -t proc proc /image/proc; mount -t sysfs -o ro sysfs /image/sys; mount --bind /dev/infiniband /image/dev/infiniband`)
	start := func(t *testing.T, capabilities, command string) {
		a.MustStart(t, fmt.Sprintf("ulimit -l 512; exec chroot /image setpriv --reuid %s --regid %s --clear-groups --no-new-privs --bounding-set %s %s",
			img.uid, img.gid, capabilities, command))
		a.MustRun(t, "timeout 120 sh -c 'until curl -sf localhost:19879/-/ready; do sleep 0.2; done'")
	}
	const large = "test=write_bw&size=1MiB&depth=1&iterations=2"
	t.Run("no capability", func(t *testing.T) {
		start(t, "-all", strings.Join(img.entrypoint, " "))
		passes(t, l, "test=read_lat&iterations=5", "test=send_lat&transport=ud&iterations=5", "test=send_lat&transport=rds&iterations=5")
		contains(t, probeB(t, l, large), `reason="resources"`)
	})
	t.Run("IPC_LOCK", func(t *testing.T) {
		start(t, "-all,+ipc_lock", "/usr/libexec/ipc-lock/fabric_exporter")
		passes(t, l, large, "test=send_lat&transport=ofi&provider=verbs&iterations=5")
	})
}
