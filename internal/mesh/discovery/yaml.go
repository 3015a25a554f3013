package discovery

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/hostlabels"
)

const (
	// maxMerges bounds how deep labels may merge others with <<, and how many sets they then refer to.
	maxMerges  = 16
	labelsForm = "labels must be names, each given once and with a single value"
)

func (l *listing) readYAML(data []byte) error {
	if bytes.Count(data, []byte(","))+bytes.Count(data, []byte("\n")) > maxValues {
		return l.errorAt(1, errTooManyValues)
	}
	r := yamlReader{listing: l, anchors: anchors{named: map[string]*yaml.Node{}}, labelled: map[*yaml.Node]hostlabels.Set{}}
	for p := range pieces(data) {
		if err := r.readPiece(p); err != nil {
			return err
		}
	}
	return nil
}

// yamlReader is what the pieces of one file share.
type yamlReader struct {
	*listing
	anchors  anchors
	labelled map[*yaml.Node]hostlabels.Set // the labels that have an anchor
}

func (r *yamlReader) readPiece(p piece) error {
	if config.YAMLValues(p.text) > maxPieceValues {
		return r.errorAt(p.line, fmt.Errorf("a group on this line or below it is over the limit of %d values: split it", maxPieceValues))
	}
	preamble := r.anchors.declare(p.text)
	// The decoder counts the preamble's lines, and none of those before the piece.
	shift := p.line - 1 - strings.Count(preamble, "\n")
	decoder := yaml.NewDecoder(io.MultiReader(strings.NewReader(preamble+p.open), bytes.NewReader(p.text), strings.NewReader(p.close)))
	for inPreamble := preamble != ""; ; inPreamble = false {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return config.SyntaxErrorIn(r.name, p.text, p.line, shift, err)
		}
		if inPreamble {
			r.anchors.adopt(&doc)
			continue
		}
		if !r.anchors.link(&doc, shift, false) {
			return r.errorAt(doc.Line, fmt.Errorf("the values that have an anchor are over the limit of %d", maxPieceValues))
		}
		if err := r.readDocument(doc.Content[0]); err != nil {
			return err
		}
	}
}

func (r *yamlReader) readDocument(root *yaml.Node) error {
	entries := []*yaml.Node{root}
	switch {
	case root.Tag == "!!null":
		return nil
	case root.Kind == yaml.SequenceNode:
		entries = root.Content
	case root.Kind == yaml.ScalarNode:
		return r.errorAt(root.Line, errors.New(groupForm))
	}
	for _, entry := range entries {
		if err := r.readGroup(entry); err != nil {
			return err
		}
	}
	return nil
}

func (r *yamlReader) readGroup(entry *yaml.Node) error {
	switch entry.Kind {
	case yaml.ScalarNode:
		return r.addTargets([]*yaml.Node{entry}, nil)
	case yaml.MappingNode:
	default:
		return r.errorAt(entry.Line, errors.New(groupForm))
	}
	var targets []*yaml.Node
	var labels hostlabels.Set
	seen := map[string]bool{}
	for pair := range slices.Chunk(entry.Content, 2) {
		var err error
		switch key, value := strings.ToLower(pair[0].Value), resolve(pair[1]); {
		case key != "targets" && key != "labels":
			err = unknownKey(pair[0].Value)
		case seen[key]:
			err = fmt.Errorf("%s is given twice: start each group with a dash", key)
		case key == "labels":
			labels, err = r.readLabels(value, 0)
		default:
			targets, err = targetNodes(value)
		}
		if err != nil {
			return r.errorAt(pair[0].Line, err)
		}
		seen[strings.ToLower(pair[0].Value)] = true
	}
	return r.addTargets(targets, labels)
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isScalar(node *yaml.Node) bool { return resolve(node).Kind == yaml.ScalarNode }

func isNull(node *yaml.Node) bool { return resolve(node).Tag == "!!null" }

func targetNodes(value *yaml.Node) ([]*yaml.Node, error) {
	switch {
	case isNull(value):
		return nil, errors.New("targets has no value, so the file may be half-written: for no hosts, write []")
	case isScalar(value):
		return []*yaml.Node{value}, nil
	case value.Kind != yaml.SequenceNode || slices.ContainsFunc(value.Content, func(n *yaml.Node) bool { return !isScalar(n) }):
		return nil, errors.New("targets must be a list of hosts")
	}
	return slices.DeleteFunc(slices.Clone(value.Content), isNull), nil
}

func (r *yamlReader) addTargets(targets []*yaml.Node, labels hostlabels.Set) error {
	for _, target := range targets {
		if err := r.add(resolve(target).Value, labels); err != nil {
			return r.errorAt(target.Line, err)
		}
	}
	return nil
}

// readLabels refers to the labels that << merges and does not copy them, since every host may merge the same.
func (r *yamlReader) readLabels(node *yaml.Node, depth int) (hostlabels.Set, error) {
	if known, ok := r.labelled[node]; ok || isNull(node) {
		return known, nil
	}
	if strings.Contains(node.Value, ":") {
		return nil, fmt.Errorf("put a plain space after the colon of %.64q", node.Value)
	}
	if node.Kind != yaml.MappingNode || depth > maxMerges {
		return nil, errors.New(labelsForm)
	}
	own, merged, err := splitLabels(node)
	if err != nil {
		return nil, err
	}
	labels, err := hostlabels.New(own)
	if err != nil {
		return nil, err
	}
	for _, other := range merged {
		more, err := r.readLabels(resolve(other), depth+1)
		if err != nil {
			return nil, err
		}
		labels = append(labels, more...)
		if err := labels.Check(); err != nil {
			return nil, err
		}
		if len(labels) > maxMerges {
			labels, _ = hostlabels.New(labels.Map()) // each of them has been checked
		}
	}
	if node.Anchor != "" {
		r.labelled[node] = labels
	}
	return labels, r.countLabels(labels)
}

// splitLabels returns a mapping's own labels, and the mappings that it merges.
func splitLabels(node *yaml.Node) (own map[string]string, merged []*yaml.Node, err error) {
	own = map[string]string{}
	for pair := range slices.Chunk(node.Content, 2) {
		name, value := resolve(pair[0]), resolve(pair[1])
		switch _, repeated := own[name.Value]; {
		case name.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = value.Content
		case name.Tag == "!!merge":
			merged = pair[1:]
		case repeated || !isScalar(name) || !isScalar(value):
			return nil, nil, errors.New(labelsForm)
		case isNull(value):
			// YAML reads {rack:r1} as a name without a value.
			glued, text, _ := strings.Cut(name.Value, ":")
			own[glued] = text
		default:
			own[name.Value] = value.Value
		}
	}
	return own, merged, nil
}
