package discovery

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/internal/hostlabels"
)

// span is a JSON value within a list's text. A [json.RawMessage] would be a copy, at each level.
type span []byte

func (s *span) UnmarshalJSON(value []byte) error {
	*s = value // json.Unmarshal hands over a part of its input, which outlives the span
	return nil
}

// group is one entry of Prometheus's file_sd and http_sd.
type group struct {
	targets []string
	labels  map[string]string
}

// addGroup gives a bad target the line of its first mention after start, the offset of the group in data.
func (l *listing) addGroup(g group, data []byte, start int) error {
	labels, err := l.newLabels(g.labels)
	if err != nil {
		return l.errorAt(lineAt(data, start), err)
	}
	for _, hosts := range g.targets {
		if err := l.add(hosts, labels); err != nil {
			return l.errorAt(lineAt(data, start+max(0, bytes.Index(data[start:], []byte(hosts)))), err)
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
	var entries []span
	if err := json.Unmarshal(data, &entries); err != nil || entries == nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return l.errorAt(lineAt(data, int(syntax.Offset)-1), explainSyntax(data, syntax))
		}
		if !bytes.HasPrefix(bytes.TrimSpace(data), []byte(`{`)) {
			return l.errorAt(1, errors.New(groupForm))
		}
		entries = []span{bytes.TrimSpace(data)} // one group, where a list is expected
	}
	at := 0
	for _, entry := range entries {
		at += bytes.Index(data[at:], entry)
		g, err := jsonGroup(entry)
		if err != nil {
			return l.errorAt(lineAt(data, at), err)
		}
		if err := l.addGroup(g, data, at); err != nil {
			return err
		}
		at += len(entry)
	}
	return nil
}

// explainSyntax names the slips that people make when they write JSON by hand.
func explainSyntax(data []byte, err *json.SyntaxError) error {
	at := min(max(int(err.Offset)-1, 0), len(data)-1)
	switch c := data[at]; {
	case c == '`':
		return errors.New("not valid JSON: remove the Markdown fence")
	case c == '/' || c == '#':
		return errors.New("not valid JSON: remove the comment, or write the list as YAML")
	case (c == ']' || c == '}') && bytes.HasSuffix(bytes.TrimSpace(data[:at]), []byte(",")):
		return fmt.Errorf("not valid JSON: remove the comma before %c", c)
	}
	return fmt.Errorf("not valid JSON, or half-written: %w", err)
}

func jsonGroup(entry span) (group, error) {
	var fields map[string]span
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
				raw = slices.Concat(span("["), raw, span("]"))
			}
			if json.Unmarshal(raw, &g.targets) != nil {
				return g, errors.New("targets must be a list of hosts")
			}
		case "labels":
			var values map[string]span
			if json.Unmarshal(raw, &values) != nil {
				return g, errors.New("labels must be names with values")
			}
			if len(values) > hostlabels.MaxCount {
				return g, hostlabels.ErrTooMany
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
