package cablemap

import (
	"fmt"
	"strings"
	"testing"
)

func TestRouterNamesAsTheyAreSaved(t *testing.T) {
	const want = "map[192.0.2.1:{leaf1 17} 2001:db8::1:{spine1 }]"
	for name, text := range map[string]string{
		"clean":                      "address,switch,switch_port\n192.0.2.1,leaf1,17\n2001:db8::1,spine1,\n",
		"from a spreadsheet":         "\ufeffRouters;;\r\nDevice;Interface;IP Address\r\nleaf1;17,0; 192.0.2.1/31 \r\nleaf1;18;\r\n;;\r\nDevice;Interface;IP Address\r\nspine1;;2001:DB8:0::1/127\r\n",
		"with a heading and repeats": "ip\tname\tport\nRow A\n192.0.2.1\tleaf1\t17\n::ffff:192.0.2.1\tleaf1\t17\n2001:db8::1\tspine1",
	} {
		routers := Routers{}
		if err := routers.parse("file", strings.NewReader(text)); err != nil || fmt.Sprint(routers) != want {
			t.Errorf("%s: got %v and %v", name, routers, err)
		}
	}
}

func TestAMistakeInRouterNamesIsNamedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"192.0.2.1 leaf1\n":                                  "file:1: no row names the columns: start with address,switch,switch_port",
		"address,port\n":                                     "file:1: the header lacks the column switch: it needs address and switch",
		"address,switch\n192.0.2.256,leaf1\n":                `file:2: "192.0.2.256" is not an IP address`,
		"address,switch\n192.0.2.1,\n":                       "file:2: the column switch is empty",
		"address,switch,port\n192.0.2.1,leaf1,17-Jan\n":      `file:2: the spreadsheet has turned the switch_port into "17-Jan"`,
		"address,switch\n192.0.2.1,leaf1\n192.0.2.1,leaf2\n": "file:3: the address 192.0.2.1 already belongs to leaf1",
	} {
		if err := (Routers{}).parse("file", strings.NewReader(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func FuzzRouters(f *testing.F) {
	f.Add("address,switch,switch_port\n192.0.2.1,leaf1,17\n")
	f.Fuzz(func(t *testing.T, text string) {
		routers := Routers{}
		_ = routers.parse("file", strings.NewReader(text)) // the rows before a mistake must be sound too
		for address, r := range routers {
			if r.Switch == "" || strings.ContainsAny(r.Switch+r.Port, "\n\x1b") {
				t.Errorf("%s is named %q", address, r)
			}
		}
	})
}

func TestThePortFacingAnAddress(t *testing.T) {
	routers := Routers{"192.0.2.1": {"leaf1", "swp1"}, "192.0.2.4": {"leaf1", "swp2"}, "192.0.2.6": {"leaf1", "swp3"}, "192.0.2.8": {"leaf2", "swp4"}}
	for far, want := range map[string]string{"192.0.2.2": "swp1", "192.0.2.5": "swp2", "192.0.2.7": "swp3", "192.0.2.9": "", "192.0.2.77": "", "": ""} {
		if got := routers.PortFacing("leaf1", far); got != want {
			t.Errorf("the port of leaf1 that faces %q is %q, want %q", far, got, want)
		}
	}
}
