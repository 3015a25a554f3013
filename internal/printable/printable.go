// Package printable makes text from a file, a flag or a peer safe for a terminal, a log or a label.
package printable

import (
	"strings"
	"unicode"
)

const maxName = 1000

// Text puts a question mark for each control character, and for bytes that are not UTF-8.
func Text(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, strings.ToValidUTF8(text, "?"))
}

// Name is [Text], cut to 1,000 bytes. A host and its peers both use it, so that they spell its name alike.
func Name(text string) string { return Text(text[:min(len(text), maxName)]) }

// Lines is [Text] for a message that may have several lines.
func Lines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Text(line)
	}
	return strings.Join(lines, "\n")
}
