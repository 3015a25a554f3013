package config

import (
	"slices"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
)

func TestExpectHoldsForTheHostsThatMatch(t *testing.T) {
	c, err := Parse("c.yml", []byte("expect:\n- {ports: 8, rate: 400 Gb/s, mtu: 4KiB, match: {role: [gpu]}}\n- {ports: 1}"))
	if err != nil {
		t.Fatal(err)
	}
	shown, err := c.YAML()
	if err != nil {
		t.Fatal(err)
	}
	again, err := Parse("shown.yml", shown)
	if err != nil {
		t.Fatal(err)
	}
	both := []fabric.Expectation{{Ports: 8, Rate: 50e9, MTU: 4096}, {Ports: 1}}
	for _, c := range []*Config{c, again} {
		if gpu, other := c.Expectations(map[string]string{"role": "GPU"}), c.Expectations(nil); !slices.Equal(gpu, both) || !slices.Equal(other, both[1:]) {
			t.Errorf("%s: %+v for a GPU host, and %+v for another", c.File, gpu, other)
		}
	}
}
