package subnet

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/links"
)

// firstVersion must stay readable. Host 0xa has LID 1 on left, 0xb has LID 2 on right, and 0xc is down. The tables send LID 3 in a circle.
const firstVersion = `{"version": 1, "subnets": [{"via": {"device": "mlx5_0", "port": 1}, "time": "2027-01-02T10:00:00Z", "expires": "2027-01-02T10:10:00Z", "switches": [
	{"guid": "0x1", "name": "left", "lid": 8, "forwarding_table": "/wEJCQ==",
	 "links": [{"port": 9, "peer": "0x2", "peer_port": 7, "errors": {"switch_transmit_discards": 5}, "rise": {"switch_transmit_discards": 4}}],
	 "hosts": [{"port": 1, "guid": "0xa", "lid": 1, "seen": "2027-01-02T10:00:00Z"}, {"port": 2, "guid": "0xc", "seen": "2027-01-01T10:00:00Z"}]},
	{"guid": "0x2", "lid": 9, "forwarding_table": "/wcDBw==",
	 "links": [{"port": 7, "peer": "0x1", "peer_port": 9, "errors": {}, "rise": {"switch_symbol_errors": 2, "switch_transmit_discards": 1}}],
	 "hosts": [{"port": 3, "guid": "0xb", "lid": 2, "seen": "2027-01-02T10:00:00Z"}, {"port": 4, "guid": "0xd", "lid": 3, "seen": "2027-01-02T10:00:00Z"}]}]}]}`

var fresh = time.Date(2027, 1, 2, 10, 5, 0, 0, time.UTC)

func TestWhatAFileTells(t *testing.T) {
	f, err := decode("file", strings.NewReader(firstVersion))
	if err != nil {
		t.Fatal(err)
	}
	x, stale := NewIndex(f.Subnets, fresh), NewIndex(f.Subnets, fresh.Add(time.Hour))
	paths := func(x *Index, guid string, lid, peer uint16) string {
		out, back, _ := x.Paths(links.Route{GUID: guid, LID: lid, PeerLID: peer})
		return fmt.Sprintf("%s, %s", out, back)
	}
	for name, c := range map[string][2]string{
		"a route":                       {paths(x, "0xa", 1, 2), "0x1@1 0x2@7, 0x2@3 0x1@9"},
		"a loop":                        {paths(x, "0xa", 1, 3), ", 0x2@4 0x1@9"},
		"a port whose LID has changed":  {paths(x, "0xa", 5, 2), ", "},
		"a port of another subnet":      {paths(x, "0xe", 1, 2), ", "},
		"a route that is out of date":   {paths(stale, "0xa", 1, 2), ", "},
		"a link's errors":               {fmt.Sprint(x.Errors("0x2@7")), "map[switch_symbol_errors:2 switch_transmit_discards:4]"},
		"errors that are out of date":   {fmt.Sprint(stale.Errors("0x2@7")), "map[]"},
		"its sender":                    {x.Name(x.Sender("0x2@7")) + " " + x.Sender("0x2@7").Port(), "left 9"},
		"the place of a port that fell": {fmt.Sprintln(stale.Place("0xc")), "left 2\n"},
	} {
		if c[0] != c[1] {
			t.Errorf("%s: got %q, want %q", name, c[0], c[1])
		}
	}
}

func TestOtherFilesAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`{"version": 2, "subnets": {}}`: "has version 2",
		`{"version": 1, "ports": []}`:   "inventory --subnet",
		firstVersion[:300]:              "is not a subnet file",
	} {
		if _, err := decode("file", strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %s", text, err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(firstVersion)
	f.Fuzz(func(t *testing.T, text string) {
		file, _ := decode("file", strings.NewReader(text)) // after an error it is empty
		x := NewIndex(file.Subnets, fresh)
		out, _, _ := x.Paths(links.Route{GUID: "0xa", LID: 1, PeerLID: 2})
		for _, hop := range out.Hops() {
			x.Errors(hop)
		}
		if !out.Valid() {
			t.Errorf("the path is %q", out)
		}
	})
}
