package contract

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestAnUpdateOnlyAdds(t *testing.T) {
	for name, c := range map[string]struct {
		derived []string
		update  bool
		want    string // in the error
		kept    []string
	}{
		"the same":           {[]string{"b", "a", "a"}, false, "", []string{"a", "b"}},
		"added":              {[]string{"a", "b", "c"}, false, "keep them:\nflag c\nIf that is meant, run: " + Generate, []string{"a", "b"}},
		"added, and updated": {[]string{"c", "a", "b"}, true, "", []string{"a", "b", "c"}},
		"removed":            {[]string{"a"}, false, "changed them:\nflag b\n", []string{"a", "b"}},
		"removed, updated":   {[]string{"a"}, true, "changed them:\nflag b\n", []string{"a", "b"}},
		"changed, updated":   {[]string{"a", "b2"}, true, "changed them:\nflag b\n", []string{"a", "b", "b2"}},
		"nothing derived":    {nil, true, "no flag was found", []string{"a", "b"}},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "contract.txt")
			if err := os.WriteFile(path, []byte("flag a\nflag b\nroute r\n"), 0o644); err != nil {
				t.Fatal(err)
			}
			if err := check(path, Flag, c.derived, c.update); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
			if after, err := read(path); err != nil || !slices.Equal(after[Flag], c.kept) || !slices.Equal(after[Route], []string{"r"}) {
				t.Errorf("the file holds %v, %v", after, err)
			}
		})
	}
}

func TestALineOfNoKindIsNotDropped(t *testing.T) {
	path := filepath.Join(t.TempDir(), "contract.txt")
	if err := os.WriteFile(path, []byte("flags a\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	if err := check(path, Flag, []string{"a"}, true); err == nil || !strings.Contains(err.Error(), `"flags a"`) {
		t.Errorf("got %v", err)
	}
}
