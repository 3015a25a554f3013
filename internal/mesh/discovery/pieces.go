package discovery

import (
	"bytes"
	"iter"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The YAML library builds the tree of a whole document, at 160 bytes a node, and cannot stream.
// A long list is therefore cut between its groups, and decoded piece by piece.
const (
	pieceSize = 64 << 10
	// maxPieceValues has room for a group of 100,000 hosts. It also bounds the nodes that anchors keep.
	maxPieceValues = 250_000
)

var (
	// listStart finds the first group's dash with its indentation, or the bracket of a list in flow style.
	listStart  = regexp.MustCompile(`^(?:(?:---|%.*)?[ \t]*(?:#.*)?\n)*(?:( *-)\s|(?:---)?\s*(\[))`)
	flowBreak  = regexp.MustCompile(`\}\s*,(?:\s|#.*\n)*(\{\s*["']?(?i:targets|labels)["']?\s*:)`)
	nextYAML   = regexp.MustCompile(`\n(---)\s`)
	aliasNames = regexp.MustCompile(`\*([0-9A-Za-z_-]+)`)
)

// piece is some whole groups. In flow style it needs brackets around it.
type piece struct {
	text        []byte
	line        int // of its start, in the file
	open, close string
}

func pieces(data []byte) iter.Seq[piece] {
	return func(yield func(piece) bool) {
		breaks, flow := groupBreaks(data)
		p := piece{line: 1}
		for len(data) > pieceSize {
			at := breaks.FindSubmatchIndex(data[pieceSize:])
			if at == nil {
				break
			}
			p.text, data = data[:pieceSize+at[2]], data[pieceSize+at[2]:]
			next := piece{line: p.line + bytes.Count(p.text, []byte("\n"))}
			if flow {
				p.close, next.open = "]", "["
			}
			if !yield(p) {
				return
			}
			p = next
		}
		p.text = data
		yield(p)
	}
}

// groupBreaks returns a pattern whose first submatch starts a group.
func groupBreaks(data []byte) (breaks *regexp.Regexp, flow bool) {
	switch start := listStart.FindSubmatch(data[:min(len(data), pieceSize)]); {
	case start == nil: // each group is a document
		return nextYAML, false
	case start[2] != nil:
		return flowBreak, true
	default:
		return regexp.MustCompile(`\n(---|` + string(start[1]) + `)\s`), false
	}
}

// anchors carries anchors from one piece to the next.
type anchors struct {
	named map[string]*yaml.Node
	// stubs has, for each placeholder in the preamble of a piece, the node that it stands for.
	stubs map[*yaml.Node]*yaml.Node
	kept  int // nodes
}

// declare returns a document that defines a placeholder for each earlier anchor that text refers to, or "".
func (a *anchors) declare(text []byte) string {
	a.stubs = map[*yaml.Node]*yaml.Node{}
	if len(a.named) == 0 {
		return ""
	}
	var stubs []string
	declared := map[string]bool{}
	for at := aliasNames.FindSubmatchIndex(text); at != nil; at = aliasNames.FindSubmatchIndex(text) {
		name := string(text[at[2]:at[3]])
		if a.named[name] != nil && !declared[name] {
			declared[name] = true
			stubs = append(stubs, "&"+name+" ~")
		}
		text = text[at[1]:]
	}
	if stubs == nil {
		return ""
	}
	return "[" + strings.Join(stubs, ", ") + "]\n---\n"
}

// adopt takes the decoded document of [anchors.declare].
func (a *anchors) adopt(preamble *yaml.Node) {
	for _, stub := range preamble.Content[0].Content {
		a.stubs[stub] = a.named[stub.Anchor]
	}
}

// link gives each node its line in the file, points aliases past the placeholders, and keeps new anchors.
// It reports whether what is kept is within the limit.
func (a *anchors) link(node *yaml.Node, shift int, kept bool) bool {
	node.Line += shift
	if original := a.stubs[node.Alias]; original != nil {
		node.Alias = original
	}
	if node.Anchor != "" {
		a.named[node.Anchor], kept = node, true
	}
	if kept {
		a.kept++
	}
	for _, child := range node.Content {
		a.link(child, shift, kept)
	}
	return a.kept <= maxPieceValues
}
