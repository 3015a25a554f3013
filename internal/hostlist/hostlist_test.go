package hostlist

import (
	"strings"
	"testing"
)

var good = map[string]string{
	"gpu001":                  "gpu001",
	"gpu[001-003,70]":         "gpu001 gpu002 gpu003 gpu70",
	"n[8-11]":                 "n8 n9 n10 n11",
	"n[098-101]":              "n098 n099 n100 n101",
	"r[1-2]n[1,3].lab:9000":   "r1n1.lab:9000 r1n3.lab:9000 r2n1.lab:9000 r2n3.lab:9000",
	" a,b[1, 2] c,\u00a0d\r":  "a b1 b2 c d",
	"[2001:db8::1]:9000,::1":  "[2001:db8::1]:9000 ::1",
	"[::1]:[9000-9001]":       "[::1]:9000 [::1]:9001",
	"192.0.2.[1-2],[1-2]node": "192.0.2.1 192.0.2.2 1node 2node",
}

var bad = map[string]string{
	"":                                  "no host",
	"gpu[1-4":                           "brackets do not pair",
	"gpu1-4]":                           "brackets do not pair",
	"gpu[[1-4]]":                        "brackets do not pair",
	"gpu[]":                             "neither a number nor a range",
	"gpu[a-d]":                          "neither a number nor a range",
	"gpu[1:4]":                          "neither a number nor a range",
	"gpu[4-1]":                          "runs backwards",
	"gpu[1-064]":                        "padded differently",
	"gpu[0-100000]":                     "limit of 100000",
	"a[1-60000],b[1-60000]":             "limit of 100000",
	strings.Repeat("n[0-999999999]", 9): "limit of 100000",
	strings.Repeat("n", 300) + "[1-9]":  "at most 259 characters",
}

func TestExpand(t *testing.T) {
	for text, want := range good {
		if got, err := Expand(text); err != nil || strings.Join(got, " ") != want {
			t.Errorf("Expand(%q) = %q, %v; want %s", text, got, err, want)
		}
	}
	for text, want := range bad {
		if got, err := Expand(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Expand(%q) = %d names, %v; want an error with %q", text, len(got), err, want)
		}
	}
	if got, err := Expand("n[1-100000]"); err != nil || len(got) != MaxHosts {
		t.Errorf("at the limit: %d names, %v", len(got), err)
	}
}

func TestTargets(t *testing.T) {
	got, err := Targets("GPU[1-2]:9000")
	if err != nil || len(got) != 2 || got[1].String() != "gpu2:9000" {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := Targets("gpu[1-2]:0"); err == nil {
		t.Error("port 0 was accepted")
	}
}

func FuzzExpand(f *testing.F) {
	for _, seeds := range []map[string]string{good, bad} {
		for text := range seeds {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		names, err := Expand(text)
		if (err == nil) != (len(names) > 0) || len(names) > MaxHosts {
			t.Fatalf("%d names, %v", len(names), err)
		}
		for _, name := range names {
			if name == "" || len(name) > maxName {
				t.Fatalf("name %q", name)
			}
		}
	})
}
