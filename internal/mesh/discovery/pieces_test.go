package discovery

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// Each style has enough groups to be cut into several pieces. The first group has the anchors that the others use.
var longLists = map[string]struct{ head, group, tail string }{
	"block":     {"# hosts\n---\n- labels: &base {role: &r gpu}\n", "- targets:\n  - @\n  labels: {<<: *base, copy: *r}\n", ""},
	"indented":  {"  - labels: &base {role: gpu, copy: gpu}\n", "  -\n    targets: @\n    labels: *base\n", ""},
	"flow":      {"[{labels: &base {role: gpu, copy: gpu}},\n", "{targets: [@], labels: *base}, # one\n", "]"},
	"JSON":      {"[{}", ", {\n \"targets\": [\"@\"],\n \"labels\": {\"role\": \"gpu\", \"copy\": \"gpu\"}\n}", "]"},
	"documents": {"", "---\ntargets: @\nlabels: {role: gpu, copy: gpu}\n", ""},
}

func TestALongYAMLListReadsAsAWhole(t *testing.T) {
	const groups = 4000
	for style, list := range longLists {
		text, want := list.head, []string{}
		var body strings.Builder
		for i := range groups {
			body.WriteString(strings.ReplaceAll(list.group, "@", fmt.Sprint("h", i)))
			want = append(want, fmt.Sprintf("h%d[copy:gpu role:gpu]", i))
		}
		text += body.String() + list.tail
		count := 0
		for range pieces([]byte(text)) {
			count++
		}
		if peers, err := parse("p.yml", text); err != nil || count < 3 || format(peers) != strings.Join(want, " ") {
			t.Errorf("%s: %d peers from %d pieces, %v", style, len(peers), count, err)
		}
		line := 1 + strings.Count(text[:strings.Index(text, "h3900")], "\n")
		for mistake, refusal := range map[string]string{"h/3900": `target "h/3900"`, `"\q"`: "not valid YAML"} {
			if style == "JSON" {
				mistake = strings.Trim(mistake, `"`)
			}
			_, err := parse("p.yml", strings.Replace(text, "h3900", mistake, 1))
			if !strings.HasPrefix(fmt.Sprint(err), fmt.Sprintf("p.yml:%d: %s", line, refusal)) {
				t.Errorf("%s: a mistake on line %d gives %v", style, line, err)
			}
		}
	}
}

func TestAListThatHadNoRoomIsTakenOnceThereIs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		write := func(name, text string) { must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)) }
		write("first", "b[1-100000]")
		write("second", "c")
		w := watch(t, Options{}, sources(t, dir, `{static: "a[1-100000]", files: [first, second]}`))
		wantHosts := func(want int, problem error) {
			t.Helper()
			time.Sleep(4 * time.Second)
			synctest.Wait()
			if list := w.List(); len(list.Peers) != want || Refused(list.Sources[2].Err) != (problem != nil) {
				t.Errorf("%d hosts, want %d: %v", len(list.Peers), want, list.Sources[2].Err)
			}
		}
		wantHosts(200_001, nil)
		write("second", "c[1-50001]")
		wantHosts(200_001, errNoRoom)
		write("first", "b")
		wantHosts(150_002, nil)
	})
}
