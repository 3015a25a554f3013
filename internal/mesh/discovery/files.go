package discovery

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/hostlist"
)

// Files are polled, because inotify misses NFS and the symbolic links that Kubernetes swaps.
const filesEvery = time.Second

var errTooManyHosts = fmt.Errorf("the files list more than the limit of %d hosts", hostlist.MaxHosts)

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
	size  size
	// refused is the size of its latest list, if the sources had no room for that. It is read again once they do.
	refused size
	err     error
}

func sameState(a, b fs.FileInfo) bool {
	return a != nil && os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && a.Mode() == b.Mode()
}

func (s *fileSet) read(ctx context.Context, r room) (*found, error) {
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
		f := s.files[path]
		own := room{r.reader, func(needed size) error { return r.claim(s.sizeWithout(f).plus(needed)) }}
		changed = f.look(ctx, path, first, own) || changed
	}
	_ = r.claim(s.sizeWithout(nil)) // it gives back what deleted files had, which cannot fail
	var errs []error
	var lists [][]Peer
	total := 0
	for _, path := range slices.Sorted(maps.Keys(s.files)) {
		f := s.files[path]
		errs, lists, total = append(errs, f.err), append(lists, f.peers), total+len(f.peers)
	}
	if total > hostlist.MaxHosts {
		return nil, fmt.Errorf("%s: %w", s.pattern, errTooManyHosts)
	}
	if !changed {
		return nil, errors.Join(errs...)
	}
	return &found{peers: slices.Concat(lists...)}, errors.Join(errs...)
}

func (s *fileSet) sizeWithout(left *file) (total size) {
	for _, f := range s.files {
		if f != left {
			total = total.plus(f.size)
		}
	}
	return total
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
func (f *file) look(ctx context.Context, path string, atOnce bool, r room) bool {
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
	if f.taken && errors.Is(f.err, errNoRoom) && f.refused != (size{}) {
		f.taken = r.claim(f.refused) != nil
	}
	if f.taken || !steady && !atOnce {
		return false
	}
	var l *listing
	var mistake error
	err = readFile(ctx, path, info.Size(), r, func(text []byte) { l, mistake = parseFile(path, text) })
	if err != nil {
		f.err, f.taken = err, errors.Is(err, errTooLarge)
		return false
	}
	if after, err := os.Stat(path); !atOnce && (err != nil || !sameState(info, after)) {
		return false
	}
	f.taken, f.refused = true, size{}
	switch {
	case info.Size() == 0 && len(f.peers) > 0:
		f.err = fmt.Errorf("%s is empty, and may be half-written: to list no hosts, write [] in it", path)
	case mistake != nil:
		f.err = mistake
	case r.claim(l.size) != nil:
		f.err, f.refused = fmt.Errorf("%s: %w", path, errNoRoom), l.size
	default:
		f.err, f.peers, f.size = nil, l.peers, l.size
	}
	return f.err == nil
}

func readFile(ctx context.Context, path string, length int64, r room, parse func(text []byte)) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := r.read(ctx, f, length, parse); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Refused reports whether a source's error is about what a list holds, and so will not pass by itself.
func Refused(err error) bool {
	_, mistake := errors.AsType[*config.LineError](err)
	return mistake || errors.Is(err, errTooLarge) || errors.Is(err, errNoRoom) || errors.Is(err, errTooManyHosts)
}
