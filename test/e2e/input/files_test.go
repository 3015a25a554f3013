package input_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

// largeLabels are the most that a host may have, as the inside of a JSON object or of a YAML mapping.
func largeLabels() string {
	return strings.TrimSuffix(repeated(128, `"l%d": "`+strings.Repeat("x", 4000)+`",`), ",")
}

// Each list is within the documented limits, and close to one of them. The daemon reads it, serves it, and reads it again.
func TestLargeListsStayWithinTheBound(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		hosts float64
		text  func() string
	}{
		"shared labels.json": {2500, func() string { return `[{"targets": ["gpu[1-2500]"], "labels": {` + largeLabels() + "}}]" }},
		"aliased labels.yml": {2500, func() string {
			return "- labels: &all {" + largeLabels() + "}\n" + repeated(2500, "- {targets: [gpu%d], labels: *all}\n")
		}},
		"a million values.yml": {99_000, func() string {
			return repeated(99_000, "- targets: [gpu%d] # a note\n  labels:\n"+repeated(8, "    l%d: v\n"))
		}},
		"a million values in flow style.yml": {99_000, func() string {
			return "[" + repeated(99_000, "{targets: [gpu%d], labels: {a: %d, b: 1, c: 1, d: 1, e: 1, f: 1, g: 1, h: 1}},\n") + "]"
		}},
		"32 MiB of labels that all differ": {40_000, func() string {
			return repeated(40_000, "gpu%d n=%d"+repeated(127, " l%d=1")+"\n")
		}},
		"long names and labels.json": {99_999, func() string {
			entry := `{"targets": ["` + strings.Repeat("h", 120) + `gpu%d"], "labels": {"a": "` + strings.Repeat("v", 150) + `%d"}},`
			return "[" + strings.TrimSuffix(repeated(99_999, entry), ",") + "]"
		}},
	} {
		t.Run(name, func(t *testing.T) {
			text := c.text()
			path := file(t, name, text)
			d := serveCapped(t, nil, listing(path))
			await(t, d, c.hosts, "fabric_mesh_peers")
			if size := discard(t, client, d.URL("/sd")); size > 2*int64(len(text))+100*int64(c.hosts) {
				t.Errorf("/sd makes %d bytes of %d", size, len(text))
			}
			if len(text) > 16<<20 {
				rig.WriteFile(t, path, strings.Replace(text, "gpu0", "gpu0,more", 1))
				await(t, d, c.hosts+1, "fabric_mesh_peers")
			}
		})
	}
}

func TestListsPastALimitAreRefusedByName(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		text    func() string
		refusal string
	}{
		"nested.yml":      {func() string { return "- targets:\n" + repeated(500, "  "+strings.Repeat("- ", 9000)+"a\n") }, "over the limit of 250000 values"},
		"one group.yml":   {func() string { return "- targets: [" + strings.Repeat("a,", 990_000) + "]" }, "over the limit of 250000 values"},
		"anchors.yml":     {func() string { return repeated(99_000, "- &g%d {targets: [a], labels: {b: c}}\n") }, "have an anchor are over the limit"},
		"labels.json":     {func() string { return `[{"labels": {` + repeated(990_000, `"%d":1,`) + `"a":1}}]` }, "at most 128 labels"},
		"one line":        {func() string { return strings.Repeat("a,", 16_000_000) }, "limit of 100000 hosts"},
		"one range":       {func() string { return "a[" + strings.Repeat("1,", 16_000_000) + "1]" }, "limit of 100000 hosts"},
		"a line of words": {func() string { return "a" + repeated(3_000_000, " %d=1") }, "at most 128 labels"},
		"aliased values.yml": {func() string {
			return "- labels: {a: &v " + strings.Repeat("x", 4000) + "}\n" + repeated(5000, "- labels: {n: %d, "+repeated(100, "l%d: *v, ")+"}\n")
		}, "64MiB in names and labels"},
	} {
		t.Run(name, func(t *testing.T) {
			d := serveCapped(t, nil, listing(file(t, name, c.text())))
			await(t, d, 0, "fabric_discovery_success")
			rig.Until(t, c.refusal, func() bool { return strings.Contains(d.Output(), c.refusal) })
		})
	}
}

func TestManyLargeSourcesAreBoundedTogether(t *testing.T) {
	t.Parallel()
	padding := strings.Repeat(" ", 30<<20)
	source := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `[{"targets": ["%s-[1-100000]"]}]%s`, r.URL.Path[1:], padding)
	}))
	defer source.Close()
	d := serveCapped(t, nil, idle+"peers: {http: ["+repeated(8, `"`+source.URL+`/s%d",`)+"]}")
	await(t, d, 200_000, "fabric_mesh_peers")
	rig.Until(t, "the refusals", func() bool { return strings.Count(d.Output(), "A source of peers failed") >= 6 })
	if !strings.Contains(d.Output(), "all sources together are over the limit of 250000 hosts") {
		t.Error("the limit is not named")
	}
}

func TestALargeConfigurationStaysWithinTheBound(t *testing.T) {
	t.Parallel()
	subnets := make([]string, 150_000)
	for i := range subnets {
		subnets[i] = fmt.Sprintf("127.%d.%d.%d", i>>16, i>>8&255, i&255)
	}
	d := serveCapped(t, nil, idle+"peers: {static: ["+repeated(100_000, "gpu%d,")+"]}\nallow: ["+strings.Join(subnets, ",")+"]")
	atOnce(3, func(int) { discard(t, client, d.URL("/config")) })
	_, shown, _ := rig.Fetch(d.URL("/config"))
	if c, err := config.Parse("shown.yml", []byte(shown)); err != nil || len(c.Peers.Static) != 100_000 || len(c.Policy.Allow) != len(subnets) {
		t.Fatalf("/config does not read back whole: %v", err)
	}

	rig.WriteFile(t, d.Config, "allow: ["+strings.Repeat("a,", 2_000_000)+"]")
	reload(t, d.URL(""), http.StatusInternalServerError)
	rig.Until(t, "the refusal", func() bool { return strings.Contains(d.Output(), "over the limit of 500000 values") })
}
