package hostlist

import (
	"slices"
	"strings"
	"testing"
)

func TestCompress(t *testing.T) {
	for names, want := range map[string]string{
		"gpu004 gpu002":                        "gpu[002,004]",
		"gpu001 gpu002 gpu003 gpu002 login":    "gpu[001-003],login",
		"n8 n9 n10 n011":                       "n[8-10,011]",
		"r1n01.a.example r1n02.a.example r2n1": "r1n[01-02].a.example,r2n1",
		"192.0.2.1 192.0.2.2 a1:9 a2:9":        "192.0.2.1,192.0.2.2,a1:9,a2:9",
	} {
		listed := strings.Fields(names)
		got := Compress(listed)
		back, err := Expand(got)
		if got != want || err != nil || !slices.Equal(slices.Sorted(slices.Values(back)), slices.Compact(slices.Sorted(slices.Values(listed)))) {
			t.Errorf("%s gives %s, which is %v, %v", names, got, back, err)
		}
	}
}
