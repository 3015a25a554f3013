// Package jsonfile decodes the JSON files that one command writes and another reads.
package jsonfile

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Format describes a kind of JSON file that has a version.
type Format[T any] struct {
	// Kind names it in errors, as "a subnet file".
	Kind    string
	Largest int64
	// Version is the latest that this release reads, and VersionOf returns a file's own.
	Version   int
	VersionOf func(T) int
}

// Decode refuses a file of a later version, one that is too large, and one that is not such JSON. path is for the errors.
func (f Format[T]) Decode(path string, text io.Reader) (T, error) {
	var file, none T
	bounded := &io.LimitedReader{R: text, N: f.Largest}
	err := json.NewDecoder(bounded).Decode(&file)
	switch {
	case f.VersionOf(file) > f.Version:
		return none, fmt.Errorf("%s has version %d, and this release reads version %d", path, f.VersionOf(file), f.Version)
	case err != nil && bounded.N == 0:
		return none, fmt.Errorf("%s is over the limit of %s", path, spec.Size(f.Largest))
	case err != nil:
		return none, fmt.Errorf("%s is not %s: %w", path, f.Kind, err)
	}
	return file, nil
}
