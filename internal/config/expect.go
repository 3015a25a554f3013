package config

import (
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	maxExpectations  = 256
	maxExpectedPorts = 1024
)

// Expect is one entry of expect.
type Expect struct {
	fabric.Expectation
	// Match selects the hosts that it holds for, by their labels in the peer list.
	Match Match
}

// Expectations returns those that hold for a host with these labels.
func (c *Config) Expectations(labels map[string]string) (holding []fabric.Expectation) {
	for _, e := range c.Expect {
		if e.Match.Selects(func(name string) string { return labels[name] }) {
			holding = append(holding, e.Expectation)
		}
	}
	return holding
}

// readExpect takes one entry, or a list of them.
func (c *Config) readExpect(v value) error {
	switch {
	case v.absent():
		return nil
	case v.node.Kind == yaml.SequenceNode:
		return v.items(c.readExpectation)
	}
	return c.readExpectation(v)
}

func (c *Config) readExpectation(v value) error {
	if len(c.Expect) == maxExpectations {
		return v.errorf("there may be at most %d entries", maxExpectations)
	}
	var e Expect
	err := v.fields(fields{
		"ports": scalar(&e.Ports, integer(1, maxExpectedPorts)),
		"rate":  scalar(&e.Rate, parseLinkRate),
		"mtu":   scalar(&e.MTU, parseMTU),
		"match": e.Match.read,
	})
	if err != nil {
		return err
	}
	if e.Expectation == (fabric.Expectation{}) {
		return v.errorf("the entry is empty: give ports, rate or mtu, as in {ports: 8, rate: 400Gbit/s, mtu: 4096}")
	}
	c.Expect = append(c.Expect, e)
	return nil
}

func parseLinkRate(text string) (float64, error) {
	rate, err := spec.ParseRate(text)
	if err == nil && rate.Share > 0 {
		err = errors.New("a link's rate cannot be a percentage: write it as in 400Gbit/s")
	}
	return rate.BytesPerSecond, err
}

func parseMTU(text string) (spec.Size, error) {
	s, err := spec.Parse(spec.Values{"mtu": text})
	if err != nil || !s.MTU.Set {
		return 0, fmt.Errorf("%q is not an RDMA MTU: choose from 256, 512, 1024, 2048 and 4096. An Ethernet MTU of 9000 gives 4096", text)
	}
	return s.MTU.Value, nil
}

func showExpect(entries []Expect) *yaml.Node {
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for _, e := range entries {
		shown := newMapping()
		if e.Ports > 0 {
			shown.put("ports", word(e.Ports))
		}
		if e.Rate > 0 {
			shown.put("rate", word(spec.Rate{BytesPerSecond: e.Rate}))
		}
		if e.MTU > 0 {
			shown.put("mtu", word(int(e.MTU)))
		}
		list.Content = append(list.Content, &e.Match.showIn(shown).node)
	}
	return list
}
