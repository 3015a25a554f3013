// Package hostlabels stores the labels of listed hosts. A list can have 100,000 hosts and millions of
// labels, so each distinct set is one packed string, which all hosts that have it share.
package hostlabels

import (
	"encoding/binary"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"unique"
)

// Labels end up on series, so they are bounded.
const (
	MaxCount  = 128
	MaxLength = 4096 // of a name with its value
)

// ErrTooMany refuses more than [MaxCount] labels.
var ErrTooMany = fmt.Errorf("a host may have at most %d labels", MaxCount)

// Part is labels that were written together: each name and value after its length, in the order of the names.
type Part = unique.Handle[string]

// Set is one host's labels. Where two parts have the same name, the first holds. It must not be changed.
type Set []Part

// New checks labels, and takes the spaces off their values.
func New(labels map[string]string) (Set, error) {
	if len(labels) == 0 {
		return nil, nil
	}
	if len(labels) > MaxCount {
		return nil, ErrTooMany
	}
	var packed []byte
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		value := strings.TrimSpace(labels[name])
		if name == "" || len(name)+len(value) > MaxLength {
			return nil, fmt.Errorf("label %.40q needs a name, and with its value at most %d bytes", name, MaxLength)
		}
		packed = appendText(appendText(packed, name), value)
	}
	return Set{unique.Make(string(packed))}, nil
}

func appendText(packed []byte, text string) []byte {
	return append(binary.BigEndian.AppendUint16(packed, uint16(len(text))), text...)
}

func cutText(packed string) (text, rest string) {
	end := 2 + int(packed[0])<<8 + int(packed[1])
	return packed[2:end], packed[end:]
}

// written yields every label, and so a name more than once if several parts have it.
func (s Set) written(yield func(name, value string) bool) {
	for _, part := range s {
		for rest := part.Value(); rest != ""; {
			var name, value string
			name, rest = cutText(rest)
			value, rest = cutText(rest)
			if !yield(name, value) {
				return
			}
		}
	}
}

// Get returns a label's value, or "".
func (s Set) Get(name string) string {
	for have, value := range s.written {
		if have == name {
			return value
		}
	}
	return ""
}

// All yields each name once, and at most [MaxCount]. Only a host that is listed several times can have more.
func (s Set) All() iter.Seq2[string, string] {
	if len(s) < 2 {
		return s.written
	}
	return func(yield func(name, value string) bool) {
		seen := map[string]bool{}
		for name, value := range s.written {
			if seen[name] {
				continue
			}
			seen[name] = true
			if len(seen) > MaxCount || !yield(name, value) {
				return
			}
		}
	}
}

// Check refuses a set whose parts together have too many labels.
func (s Set) Check() error {
	seen := map[string]bool{}
	for name := range s.written {
		seen[name] = true
		if len(seen) > MaxCount {
			return ErrTooMany
		}
	}
	return nil
}

// Map returns the labels of [Set.All], or nil if there is none.
func (s Set) Map() map[string]string {
	if len(s) == 0 {
		return nil
	}
	return maps.Collect(s.All())
}
