package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// maxVisits bounds the keys and items read from one file, which aliases could multiply without end.
const maxVisits = 500_000

// value is a place in the file. Its zero value is a key that was not given.
type value struct {
	file   string
	path   string // such as peers.static
	line   int
	node   *yaml.Node
	visits *int
}

func document(file string, data []byte) (value, error) {
	root := value{file: file, line: 1, visits: new(int)}
	if YAMLValues(data) > maxVisits {
		return root, root.errorf("the file is over the limit of %d values: list peers as ranges, or in peers.files", maxVisits)
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return root, nil
		} else if err != nil {
			return root, SyntaxErrorIn(file, data, 1, 0, err)
		}
		next := root.child("", doc.Content[0].Line, doc.Content[0])
		if next.absent() {
			continue
		}
		if !root.absent() {
			return root, next.errorf("a second YAML document starts here: remove the --- before it")
		}
		root = next
	}
}

func (v value) child(key string, line int, node *yaml.Node) value {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if v.path != "" && key != "" {
		v.path += "."
	}
	v.path, v.line, v.node = v.path+key, line, node
	return v
}

func (v value) errorf(format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	if v.path != "" {
		err = fmt.Errorf("%s: %w", v.path, err)
	}
	return &LineError{v.file, v.line, err}
}

func (v value) absent() bool { return v.node == nil || v.node.Tag == "!!null" }

func (v value) visit() error {
	if *v.visits++; *v.visits > maxVisits {
		return fmt.Errorf("%s:%d: with its aliases the file has over %d keys and items", v.file, v.line, maxVisits)
	}
	return nil
}

func (v value) text() (string, error) {
	switch {
	case v.absent():
		return "", v.errorf("it has no value: give one, or remove it")
	case v.node.Kind != yaml.ScalarNode:
		return "", v.errorf("expected a single value, and not a list or keys")
	}
	return strings.TrimSpace(v.node.Value), nil
}

// items reads a list. A single value stands for a list of one.
func (v value) items(read func(value) error) error {
	switch {
	case v.absent():
		return nil
	case v.node.Kind == yaml.ScalarNode:
		return read(v)
	case v.node.Kind != yaml.SequenceNode:
		return v.errorf("expected a list, such as [a, b]")
	}
	for _, node := range v.node.Content {
		item := v.child("", node.Line, node)
		if err := item.visit(); err != nil {
			return err
		}
		if err := read(item); err != nil {
			return err
		}
	}
	return nil
}

// entries reads a mapping in the file's order, and then what it merges with <<.
func (v value) entries(read func(key string, v value) error) error {
	return v.merge(map[string]bool{}, 0, read)
}

func (v value) merge(done map[string]bool, depth int, read func(string, value) error) error {
	const deepest = 16
	switch {
	case v.absent():
		return nil
	case v.node.Kind != yaml.MappingNode:
		return v.errorf("expected keys with values, each written as key: value")
	case depth > deepest:
		return v.errorf("merges with << are nested over %d deep", deepest)
	}
	var merged []*yaml.Node
	lines := map[string]int{}
	for pair := range slices.Chunk(v.node.Content, 2) {
		key, entry := pair[0].Value, v.child(pair[0].Value, pair[0].Line, pair[1])
		if err := entry.visit(); err != nil {
			return err
		}
		if first, ok := lines[key]; ok {
			return entry.errorf("it is already set on line %d", first)
		}
		lines[key] = entry.line
		switch {
		case key == "<<" && entry.node.Kind == yaml.SequenceNode:
			merged = entry.node.Content
		case key == "<<":
			merged = pair[1:]
		case !done[key]:
			done[key] = true
			if err := read(key, entry); err != nil {
				return err
			}
		}
	}
	for _, node := range merged {
		if err := v.visit(); err != nil {
			return err
		}
		if err := v.child("", node.Line, node).merge(done, depth+1, read); err != nil {
			return err
		}
	}
	return nil
}

// fields gives the reader of each key that a mapping may have.
type fields map[string]func(value) error

func (v value) fields(known fields) error {
	return v.entries(func(key string, entry value) error {
		if read, ok := known[key]; ok {
			return read(entry)
		}
		return v.unknown(key, entry, slices.Sorted(maps.Keys(known)))
	})
}

func (v value) unknown(key string, entry value, choices []string) error {
	v.line = entry.line
	// What follows a colon is a value, and may be a secret.
	if name, _, glued := strings.Cut(key, ":"); glued {
		return v.errorf("put a space after the colon of %.64q", name)
	}
	return v.errorf("unknown key %.64q%s: choose from %s", key, spec.Suggest(key, choices), strings.Join(choices, ", "))
}

func scalar[T any](to *T, parse func(string) (T, error)) func(value) error {
	return func(v value) error {
		text, err := v.text()
		if err != nil {
			return err
		}
		if *to, err = parse(text); err != nil {
			return v.errorf("%w", err)
		}
		return nil
	}
}

// list leaves out an item that it already has.
func list[T comparable](to *[]T, parse func(string) (T, error)) func(value) error {
	return func(v value) error {
		seen := map[T]bool{}
		return v.items(func(item value) error {
			var parsed T
			if err := scalar(&parsed, parse)(item); err != nil {
				return err
			}
			if !seen[parsed] {
				seen[parsed], *to = true, append(*to, parsed)
			}
			return nil
		})
	}
}

func integer(low, high int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < low || n > high {
			return 0, fmt.Errorf("%q is not a whole number from %d to %d", text, low, high)
		}
		return n, nil
	}
}
