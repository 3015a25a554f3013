package discovery

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/hostlist"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	// Files are polled, because inotify misses NFS and the symbolic links that Kubernetes swaps.
	filesEvery = time.Second
	// maxListSize bounds a file or an HTTP reply. 10,000 hosts with ten labels each take a tenth of it.
	maxListSize = 32 * spec.MiB
)

// fileSet is the files that one pattern matches. Each keeps its own last good list.
type fileSet struct {
	pattern string
	files   map[string]*file // nil before the first reading
}

// file is read only once it has looked the same twice in a row: a plain list that is cut off between
// two lines shows no other sign of being half-written.
type file struct {
	seen  fs.FileInfo // at the latest look; nil if it was missing
	taken bool        // it has been read since it last changed
	peers []Peer
	err   error
}

func sameState(a, b fs.FileInfo) bool {
	return a != nil && os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && a.Mode() == b.Mode()
}

func (s *fileSet) read(context.Context) (*found, error) {
	first, changed := s.files == nil, false
	paths, err := s.match()
	if err != nil {
		return nil, err
	}
	if first {
		s.files = map[string]*file{}
	}
	for path, f := range s.files {
		if _, present := slices.BinarySearch(paths, path); !present {
			if f.seen == nil { // missing twice in a row, so not just being replaced
				delete(s.files, path)
				changed = true
			}
			f.seen = nil
		}
	}
	for _, path := range paths {
		if s.files[path] == nil {
			s.files[path] = &file{}
		}
		changed = s.files[path].look(path, first) || changed
	}
	var errs []error
	var lists [][]Peer
	total := 0
	for _, path := range slices.Sorted(maps.Keys(s.files)) {
		f := s.files[path]
		errs, lists, total = append(errs, f.err), append(lists, f.peers), total+len(f.peers)
	}
	if total > hostlist.MaxHosts {
		return nil, fmt.Errorf("%s: the files list more than the limit of %d hosts", s.pattern, hostlist.MaxHosts)
	}
	if !changed {
		return nil, errors.Join(errs...)
	}
	return &found{peers: slices.Concat(lists...)}, errors.Join(errs...)
}

// match returns sorted paths. A plain path must exist, and so must the folder of a pattern.
func (s *fileSet) match() ([]string, error) {
	const magic = `*?[\`
	if !strings.ContainsAny(s.pattern, magic) {
		return []string{s.pattern}, nil
	}
	paths, err := filepath.Glob(s.pattern)
	if dir := filepath.Dir(s.pattern); err == nil && len(paths) == 0 && !strings.ContainsAny(dir, magic) {
		_, err = os.ReadDir(dir) // Glob hides why it found nothing
	}
	slices.Sort(paths)
	return slices.DeleteFunc(paths, func(path string) bool {
		// As a shell does, leave out hidden files; and also editors' backups and folders.
		name := filepath.Base(path)
		info, err := os.Stat(path)
		return name[0] == '.' && filepath.Base(s.pattern)[0] != '.' || strings.HasSuffix(name, "~") || err == nil && info.IsDir()
	}), err
}

// look reports whether the file gave a new list.
func (f *file) look(path string, atOnce bool) bool {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file: name a file, or a pattern such as peers/*.json", path)
	}
	if err != nil {
		f.seen, f.err = nil, err
		return false
	}
	steady := sameState(f.seen, info)
	f.seen, f.taken = info, f.taken && steady
	if f.taken || !steady && !atOnce {
		return false
	}
	data, err := readFile(path)
	if err != nil {
		f.err, f.taken = err, errors.Is(err, errTooLarge)
		return false
	}
	if after, err := os.Stat(path); !atOnce && (err != nil || !sameState(info, after)) {
		return false
	}
	f.taken = true
	if len(data) == 0 && len(f.peers) > 0 {
		f.err = fmt.Errorf("%s is empty, as if caught half-written: to list no hosts, write [] in it", path)
		return false
	}
	peers, err := parseFile(path, data)
	if f.err = err; err == nil {
		f.peers = peers
	}
	return err == nil
}

var errTooLarge = fmt.Errorf("it is over the limit of %s", maxListSize)

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := readLimited(f)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return data, nil
}

func readLimited(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(maxListSize)+1))
	if len(data) > int(maxListSize) {
		return nil, errTooLarge
	}
	return data, err
}
