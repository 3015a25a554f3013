package discovery

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const groupForm = `write a list of groups, as in [{"targets": ["gpu001"], "labels": {"rack": "r1"}}]`

// maxValues bounds a list before it is decoded, which takes up to a hundred times its size.
const maxValues = 1_000_000

var errTooManyValues = fmt.Errorf("the list is over the limit of %d values", maxValues)

// group is one entry of Prometheus's file_sd and http_sd.
type group struct {
	targets []string
	labels  map[string]string
}

func unknownKey(key string) error {
	return fmt.Errorf("unknown key %.64q%s: choose from targets, labels", key, spec.Suggest(key, []string{"targets", "labels"}))
}

// addGroup gives a bad target the line of its first mention after start, the offset of the group in data.
func (l *listing) addGroup(g group, data []byte, start func() int) error {
	labels, err := l.share(g.labels)
	if err != nil {
		return l.errorAt(lineAt(data, start()), err)
	}
	for _, hosts := range g.targets {
		if err := l.add(hosts, labels); err != nil {
			at := start()
			return l.errorAt(lineAt(data, at+max(0, bytes.Index(data[at:], []byte(hosts)))), err)
		}
	}
	return nil
}

func lineAt(data []byte, offset int) int {
	return 1 + bytes.Count(data[:min(offset, len(data))], []byte("\n"))
}

func (l *listing) readJSON(data []byte) error {
	if len(bytes.TrimSpace(data)) == 0 {
		return l.errorAt(1, errors.New("it is empty: to list no hosts, write []"))
	}
	if bytes.Count(data, []byte(",")) >= maxValues {
		return l.errorAt(1, errTooManyValues)
	}
	var entries []json.RawMessage
	if err := json.Unmarshal(data, &entries); err != nil || entries == nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return l.errorAt(lineAt(data, int(syntax.Offset)-1), fmt.Errorf("not valid JSON, or caught half-written: %w", err))
		}
		if !bytes.HasPrefix(bytes.TrimSpace(data), []byte(`{`)) {
			return l.errorAt(1, errors.New(groupForm))
		}
		entries = []json.RawMessage{bytes.TrimSpace(data)} // one group, where a list is expected
	}
	at := 0
	for _, entry := range entries {
		at += bytes.Index(data[at:], entry)
		g, err := jsonGroup(entry)
		if err != nil {
			return l.errorAt(lineAt(data, at), err)
		}
		if err := l.addGroup(g, data, func() int { return at }); err != nil {
			return err
		}
		at += len(entry)
	}
	return nil
}

func jsonGroup(entry json.RawMessage) (group, error) {
	var fields map[string]json.RawMessage
	var host string
	if json.Unmarshal(entry, &host) == nil {
		return group{targets: []string{host}}, nil
	}
	if json.Unmarshal(entry, &fields) != nil {
		return group{}, errors.New(groupForm)
	}
	g := group{labels: map[string]string{}}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		switch raw := fields[key]; strings.ToLower(key) {
		case "targets":
			if raw[0] == '"' {
				raw = slices.Concat([]byte("["), raw, []byte("]"))
			}
			if json.Unmarshal(raw, &g.targets) != nil {
				return g, errors.New("targets must be a list of hosts")
			}
		case "labels":
			var values map[string]json.RawMessage
			if json.Unmarshal(raw, &values) != nil {
				return g, errors.New("labels must be names with values")
			}
			for name, value := range values {
				var text string
				if value[0] == '{' || value[0] == '[' {
					return g, fmt.Errorf("label %.64q must have a single value", name)
				} else if json.Unmarshal(value, &text) != nil {
					text = string(value) // a number, as in "rack": 12
				}
				g.labels[name] = text
			}
		default:
			return g, unknownKey(key)
		}
	}
	return g, nil
}

func (l *listing) readYAML(data []byte) error {
	if bytes.Count(data, []byte(","))+bytes.Count(data, []byte("\n")) > maxValues {
		return l.errorAt(1, errTooManyValues)
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return config.SyntaxError(l.name, data, err)
		}
		entries := doc.Content
		switch root := entries[0]; {
		case root.Tag == "!!null":
			continue
		case root.Kind == yaml.SequenceNode:
			entries = root.Content
		case root.Kind == yaml.ScalarNode:
			return l.errorAt(root.Line, errors.New(groupForm))
		}
		for _, entry := range entries {
			g, line, err := yamlGroup(entry)
			if err != nil {
				return l.errorAt(line, err)
			}
			if err := l.addGroup(g, data, func() int { return offsetOf(data, entry.Line) }); err != nil {
				return err
			}
		}
	}
}

func offsetOf(data []byte, line int) (offset int) {
	for text := range bytes.Lines(data) {
		if line--; line == 0 {
			break
		}
		offset += len(text)
	}
	return offset
}

func yamlGroup(entry *yaml.Node) (g group, line int, err error) {
	switch entry.Kind {
	case yaml.ScalarNode:
		return group{targets: []string{entry.Value}}, 0, nil
	case yaml.MappingNode:
	default:
		return g, entry.Line, errors.New(groupForm)
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(entry.Content, 2) {
		key, value, line := strings.ToLower(pair[0].Value), pair[1], pair[0].Line
		switch {
		case key != "targets" && key != "labels":
			return g, line, unknownKey(pair[0].Value)
		case seen[key]:
			return g, line, fmt.Errorf("%s is given twice: start each group with a dash", key)
		case value.Tag == "!!null" && key == "targets":
			return g, line, errors.New("targets has no value, as if caught half-written: for no hosts, write []")
		case key == "labels":
			if value.Decode(&g.labels) != nil {
				return g, line, errors.New("labels must be names, each given once and with a single value")
			}
		case value.Kind == yaml.ScalarNode:
			g.targets = []string{value.Value}
		case value.Decode(&g.targets) != nil:
			return g, line, errors.New("targets must be a list of hosts")
		}
		seen[key] = true
	}
	return g, 0, nil
}
