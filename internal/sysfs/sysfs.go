// Package sysfs reads RDMA devices, their ports and their network interfaces from sysfs.
//
// One bad file hides nothing else: a function returns all that it could read,
// with the failures beside it. A file that is missing or unsupported is no
// failure, and leaves its field at the zero value. Text is always valid UTF-8,
// but the names of files and folders are returned as they are.
//
// On some adapters a read is a firmware command, which can be slow or hang.
// Nothing here has a deadline: that is the caller's business.
package sysfs

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// FS is a sysfs tree.
type FS struct {
	root   string
	speeds *speedCache
}

// New returns the tree that is mounted at root, or at /sys if root is empty.
func New(root string) FS { return FS{cmp.Or(root, "/sys"), &speedCache{read: map[string]speedRead{}}} }

func (f FS) devicePath(device string, below ...string) string {
	return filepath.Join(append([]string{f.root, "class/infiniband", device}, below...)...)
}

func (f FS) portPath(device string, port int, below ...string) string {
	return f.devicePath(device, append([]string{"ports", fmt.Sprint(port)}, below...)...)
}

// Failures lists the files that could not be read or understood.
type Failures []*fs.PathError

// Err returns nil, or one error of bounded length.
func (f Failures) Err() error {
	const shown = 3
	if len(f) == 0 {
		return nil
	}
	err := error(f[0])
	for _, next := range f[1:min(len(f), shown)] {
		err = fmt.Errorf("%w; %w", err, next)
	}
	if len(f) > shown {
		err = fmt.Errorf("%w; and %d more", err, len(f)-shown)
	}
	return err
}

// add records err, unless it only says that there is nothing to read.
func (f *Failures) add(path string, err error) {
	if err == nil || errors.Is(err, unix.ENOENT) || errors.Is(err, errors.ErrUnsupported) {
		return
	}
	*f = append(*f, &fs.PathError{Op: "read", Path: path, Err: err})
}

// text reads a file that may be empty.
func (f *Failures) text(path string) string {
	text, err := readLine(unix.AT_FDCWD, path)
	f.add(path, err)
	return text
}

// list returns the sorted names in a folder.
func (f *Failures) list(path string) []string {
	dir, names, err := openDir(path)
	f.add(path, err)
	if err == nil {
		unix.Close(dir)
	}
	return names
}

// parsed reads a file and parses its text. It gives the zero value where either fails.
func parsed[T any](f *Failures, path string, parse func(string) (T, error)) (value T) {
	text, err := readLine(unix.AT_FDCWD, path)
	if err == nil {
		value, err = parse(text)
	}
	f.add(path, err)
	return value
}

// hint reads a file whose failure is ordinary, such as the speed of a link that is down.
func hint(path string) string {
	text, _ := readLine(unix.AT_FDCWD, path)
	return text
}

// linkName returns the last element of a symbolic link's target.
func linkName(path string) string {
	target, err := os.Readlink(path)
	if err != nil {
		return ""
	}
	return strings.ToValidUTF8(filepath.Base(target), "\uFFFD")
}

// readLine returns a small file's text, without the space around it. It uses
// three system calls where os.ReadFile needs more, and one read, because each
// further read of a sysfs file could be another firmware command.
func readLine(dir int, name string) (string, error) {
	fd, err := uninterrupted(func() (int, error) { return unix.Openat(dir, name, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NOCTTY, 0) })
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	var buf [256]byte
	n, err := uninterrupted(func() (int, error) { return unix.Read(fd, buf[:]) })
	if err != nil {
		return "", err
	}
	if n == len(buf) {
		return "", fmt.Errorf("content of %d bytes or more", len(buf))
	}
	return strings.ToValidUTF8(strings.Trim(string(buf[:n]), " \t\r\n\x00"), "\uFFFD"), nil
}

// openDir returns a folder's descriptor, which the caller closes, and its sorted names.
func openDir(path string) (dir int, names []string, err error) {
	dir, err = uninterrupted(func() (int, error) { return unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0) })
	if err != nil {
		return -1, nil, err
	}
	var buf [4096]byte
	for {
		n, err := uninterrupted(func() (int, error) { return unix.ReadDirent(dir, buf[:]) })
		if err != nil {
			unix.Close(dir)
			return -1, nil, err
		}
		if n == 0 {
			slices.Sort(names)
			return dir, names, nil
		}
		_, _, names = unix.ParseDirent(buf[:n], -1, names)
	}
}

func uninterrupted(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}

// Texts returns the files below a folder that match some patterns, by their paths from it. It leaves out any that cannot be read.
func (f FS) Texts(folder string, patterns []string) map[string]string {
	dir, texts := filepath.Join(f.root, folder), map[string]string{}
	for _, pattern := range patterns {
		paths, _ := fs.Glob(os.DirFS(dir), pattern) // a malformed one matches nothing
		for _, path := range paths {
			if text, err := readLine(unix.AT_FDCWD, filepath.Join(dir, path)); err == nil {
				texts[path] = text
			}
		}
	}
	return texts
}
