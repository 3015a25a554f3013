package rdsprint

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fabric-exporter/fabric_exporter/rdsinfo"
)

// replay answers from a capture of a real kernel's tables.
func replay(t *testing.T, dir string, ipv6 bool) func(...rdsinfo.Table) (*rdsinfo.Snapshot, error) {
	var index map[int]struct {
		ElementSize int    `json:"element_size"`
		Errno       string `json:"errno"`
	}
	if err := json.Unmarshal(mustRead(t, filepath.Join(dir, "index.json")), &index); err != nil {
		t.Fatal(err)
	}
	query := func(option int, buf []byte) (int, int, error) {
		if index[option].Errno != "" || (option > 10010 && !ipv6) {
			return 0, 0, syscall.ENOPROTOOPT
		}
		return index[option].ElementSize, copy(buf, mustRead(t, filepath.Join(dir, strconv.Itoa(option)+".bin"))), nil
	}
	return func(tables ...rdsinfo.Table) (*rdsinfo.Snapshot, error) {
		return rdsinfo.Decode(query, nil, tables...), nil
	}
}

func mustRead(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestCapturesPrintAsRDSInfoDoes(t *testing.T) {
	dirs, _ := filepath.Glob("../../../shared/data/rds/*")
	if len(dirs) == 0 {
		t.Skip("the captures are not here")
	}
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			want := regexp.MustCompile(`(?m)^rds-info: .*\n`).ReplaceAllString(string(mustRead(t, filepath.Join(dir, "rds-info.txt"))), "")
			// rds-info 2.0.7 reads only the IPv4 forms.
			if diff := cmp.Diff(want, output(replay(t, dir, false), Options{}).stdout); diff != "" {
				t.Errorf("IPv4 forms (-rds-info +ours):\n%s", diff)
			}

			// The IPv6 forms add the capturing program's unbound socket, and the addresses that rds-info lacks.
			got := output(replay(t, dir, true), Options{}).stdout
			got = regexp.MustCompile(`(?m)^ +0\.0\.0\.0 +0 +0\.0\.0\.0 +0 +106496 .*\n`).ReplaceAllString(got, "")
			before, queues, _ := strings.Cut(got, "Send Message Queue")
			if strings.Contains(queues, "0.0.0.0") || !strings.Contains(queues, "192.0.2.9") {
				t.Errorf("queued messages lack their addresses:%s", queues)
			}
			queues = regexp.MustCompile(` *192\.0\.2\.\d`).ReplaceAllStringFunc(queues, func(s string) string { return fmt.Sprintf("%*s", len(s), "0.0.0.0") })
			if diff := cmp.Diff(want, before+"Send Message Queue"+queues); diff != "" {
				t.Errorf("IPv6 forms (-rds-info +ours):\n%s", diff)
			}
		})
	}
}
