// Package sysfstest builds sysfs trees for tests.
package sysfstest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Tree is the root of a temporary sysfs tree.
type Tree struct {
	Root string
	tb   testing.TB
}

// New returns a tree with the files of a listing, as Add reads it.
func New(tb testing.TB, listing string) Tree {
	tb.Helper()
	tree := Tree{tb.TempDir(), tb}
	tree.Add(listing)
	return tree
}

// Add creates or replaces files. Each line of the listing is one of:
//
//	[folder]         the folder of the lines below, from the root
//	name = content   a file, with a final newline
//	name -> target   a symbolic link
//	# comment
func (t Tree) Add(listing string) {
	t.tb.Helper()
	folder := ""
	for line := range strings.Lines(listing) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		if line[0] == '[' {
			folder = strings.Trim(line, "[]")
			t.check(os.MkdirAll(filepath.Join(t.Root, folder), 0o755))
		} else if name, target, ok := strings.Cut(line, " -> "); ok {
			t.check(os.Symlink(target, t.Vacate(filepath.Join(folder, name))))
		} else if name, content, ok := strings.Cut(line, " ="); ok {
			t.Write(filepath.Join(folder, name), strings.TrimSpace(content)+"\n")
		} else {
			t.tb.Fatalf("cannot read the line %q", line)
		}
	}
}

// Write creates or replaces one file with exactly this content.
func (t Tree) Write(path, content string) {
	t.tb.Helper()
	t.check(os.WriteFile(t.Vacate(path), []byte(content), 0o644))
}

// Vacate removes whatever is at a path, makes the folders above it, and returns it in full.
func (t Tree) Vacate(path string) string {
	t.tb.Helper()
	path = filepath.Join(t.Root, path)
	t.check(os.MkdirAll(filepath.Dir(path), 0o755))
	t.check(os.RemoveAll(path))
	return path
}

func (t Tree) check(err error) {
	t.tb.Helper()
	if err != nil {
		t.tb.Fatal(err)
	}
}
