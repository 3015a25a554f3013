package discovery

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/internal/hostlabels"
)

func parse(name, text string) (peers []Peer, err error) {
	readErr := newReader().read(context.Background(), strings.NewReader(text), int64(len(text)), func(text []byte) {
		var l *listing
		l, err = parseFile(name, text)
		peers = l.peers
	})
	return peers, errors.Join(readErr, err)
}

func format(peers []Peer) string {
	var words []string
	for _, p := range peers {
		word := p.Target.String()
		if len(p.Labels) > 0 {
			word += strings.TrimPrefix(fmt.Sprint(p.Labels.Map()), "map")
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

const (
	jsonList = "[\n{\"targets\": [\"a[1-2]\"], \"labels\": {\"rack\": \"7\"}},\n{\"targets\": [\"b:9000\"]}\n]\n"
	yamlList = "# hosts\n- targets:\n  - a1\n  - a2\n  labels: {rack: 7}\n- targets: b:9000\n"
	hostfile = "# hosts\nA1:8 rack=7\n\nme@a2  slots = 4 max_slots=8 Rack=7  # spare\n  b:9000"
)

func TestFormatsAgree(t *testing.T) {
	loose := `[{"Targets": "a1,a2", "labels": {"rack": 7}}, "b:9000"]`
	for name, text := range map[string]string{"p.json": jsonList, "j": jsonList, "j.yml": jsonList, "loose.JSON": loose, "p.yaml": yamlList, "y": yamlList, "hosts": hostfile} {
		for variant, text := range map[string]string{
			"clean":        text,
			"BOM and CRLF": "\ufeff" + strings.ReplaceAll(text, "\n", " \r\n"),
			"CR":           strings.ReplaceAll(text, "\n", "\r"),
			"UTF-16":       "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00",
		} {
			if peers, err := parse(name, text); err != nil || format(peers) != "a1[rack:7] a2[rack:7] b:9000" {
				t.Errorf("%s, %s: %s, %v", name, variant, format(peers), err)
			}
		}
	}
	for text, want := range map[string]string{"[]": "", "# none\n[]\n": "", "# none": "", "[::1]:9000\n2001:db8::1": "[::1]:9000 2001:db8::1", "a:1023\na:1024": "a a:1024",
		"node1:8,node2:8": "node1 node2", "- {targets: a, labels: {r:1, s:\u00a02}}": "a[r:1 s:2]", "me@a:8, me@b[1,3]:4 r=1": "a[r:1] b1[r:1] b3[r:1]", `{"targets": ["a"]}`: "a"} {
		if peers, err := parse("hosts", text); err != nil || format(peers) != want {
			t.Errorf("%q: %s, %v", text, format(peers), err)
		}
	}
}

var refusals = []struct{ name, text, want string }{
	{"p.json", "", ":1: it is empty"},
	{"p.json", "null", ":1: write a list of groups"},
	{"p.json", "[\n[\"a\"]]", ":2: write a list of groups"},
	{"p.json", "[null]", ":1: no host is named"},
	{"p.json", jsonList[:70], ":3: not valid JSON, or half-written"},
	{"p.json", "[{},\n{\"target\": []}]", `:2: unknown key "target" (did you mean targets?)`},
	{"p.json", "[{\"targets\": [\n\"a\",\n\"b/c\"]}]", `:3: target "b/c" is a URL or a subnet`},
	{"p.json", `[{"targets": 1}]`, ":1: targets must be a list"},
	{"p.json", `[{"labels": []}]`, ":1: labels must be names with values"},
	{"p.json", `[{"labels": {"a": []}}]`, `:1: label "a" must have a single value`},
	{"p.json", `[{"labels": {"": "x"}}]`, `:1: label "" needs a name`},
	{"p.yml", "- targets: [a]\n- targets: [b", ":2: not valid YAML"},
	{"p.json", "[" + strings.Repeat("0,", maxValues) + "0]", ":1: the list is over the limit of 1000000 values"},
	{"p.yml", strings.Repeat("- a\n", maxValues+1), ":1: the list is over the limit of 1000000 values"},
	{"p.json", "[\n\"a\",\n]", ":3: not valid JSON: remove the comma before ]"},
	{"p.json", "// hosts\n[]", ":1: not valid JSON: remove the comment"},
	{"p.json", "```json\n[]\n```", ":1: not valid JSON: remove the Markdown fence"},
	{"p.yml", "- labels:\n    rack:\u00a0r1", ":1: put a plain space after the colon"},
	{"p.yml", "a", ":1: write a list of groups"},
	{"p.yml", "- [a]", ":1: write a list of groups"},
	{"p.yml", "- targets: [a]\n  lables: {}", `:2: unknown key "lables" (did you mean labels?)`},
	{"p.yml", "- targets: [a]\n  targets: [b]", ":2: targets is given twice"},
	{"p.yml", "- targets: [a]\n- targets:", ":2: targets has no value"},
	{"p.yml", "- targets: {a: b}", ":1: targets must be a list"},
	{"p.yml", "- labels: [a]", ":1: labels must be names"},
	{"p.yml", "- targets: [a]\n- targets:\n  - b\n  - c:0", `:4: target "c:0": the port`},
	{"hosts", "a\n192.0.2.1 b", `:2: "b" follows the host`},
	{"hosts", "slots=4", ":1: the line must start with a host"},
	{"hosts", "a\nb[1-", `:2: "b[1-": its brackets do not pair up`},
	{"hosts", "a[1-60000]\nb[1-60000]", ":2: the list is over the limit of 100000"},
	{"hosts", "a x=" + strings.Repeat("y", hostlabels.MaxLength), `:1: label "x" needs a name, and with its value at most 4096`},
}

func TestRefusals(t *testing.T) {
	for _, r := range refusals {
		if _, err := parse(r.name, r.text); err == nil || !strings.HasPrefix(err.Error(), r.name+r.want) {
			t.Errorf("%.60q\n got %v\nwant %s%s", r.text, err, r.name, r.want)
		}
	}
	line := "a"
	for i := range hostlabels.MaxCount + 1 {
		line += fmt.Sprintf(" l%d=x", i)
	}
	if _, err := parse("hosts", line); err == nil || !strings.Contains(err.Error(), "at most 128 labels") {
		t.Errorf("too many labels: %v", err)
	}
}

func FuzzParseFile(f *testing.F) {
	for _, text := range []string{jsonList, yamlList, hostfile, "- labels: &a {b: &c d}\n- {targets: [*c], labels: {<<: [*a], e: f}}"} {
		for i := 0; i <= len(text); i += 7 {
			f.Add(text[:i])
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, name := range []string{"p.json", "p.yml", "hosts"} {
			if _, err := parse(name, text); err != nil && !strings.HasPrefix(err.Error(), name+":") {
				t.Errorf("an error without its file: %v", err)
			}
		}
	})
}
