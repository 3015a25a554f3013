package standin

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

//go:embed c
var sources embed.FS

// libraries is a folder with libibverbs.so.1, and with libhns.so.1 and libcuda.so.1 in its subfolders hns and cuda.
type libraries struct {
	dir       string
	sanitizer string // the AddressSanitizer runtime, which must be loaded first
}

// symbols is a pattern for the lines that are taken out of symbols.map.
type symbols string

const (
	allSymbols symbols = ""
	oldSymbols symbols = `(?m)^IBVERBS_1\.(8|11|12) .*$`
)

func (s symbols) trim(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return os.WriteFile(path, regexp.MustCompile(string(s)).ReplaceAll(text, nil), 0o644)
}

func compilerFlags(sanitize bool) []string {
	flags := []string{
		"-std=gnu11", "-g", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE", "-shared", "-fPIC", "-pthread",
		"-fno-strict-aliasing", "-fno-semantic-interposition", "-Wl,-z,defs,-z,nodelete,-z,now,-Bsymbolic",
		fmt.Sprintf("-DMIRRORED_SIZE=%d", unsafe.Sizeof(shared{})),
	}
	if sanitize {
		return append(flags, "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
	}
	return append(flags, "-O2", "-flto")
}

func cachePath(flags []string) (string, error) {
	hash := sha256.New()
	fmt.Fprintln(hash, runtime.GOARCH, flags)
	err := fs.WalkDir(sources, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := sources.ReadFile(path)
		fmt.Fprintf(hash, "%s %d\n%s", path, len(text), text)
		return err
	})
	root, cacheErr := os.UserCacheDir()
	if cacheErr != nil {
		root = os.TempDir()
	}
	return filepath.Join(root, "fabric_exporter", "standin", fmt.Sprintf("%x", hash.Sum(nil)[:10])), err
}

// build compiles the libraries unless the cache has them. Processes that ask at once share one build.
func build(sanitize bool, exported symbols) (libraries, error) {
	flags := compilerFlags(sanitize)
	dir, err := cachePath(append(slices.Clone(flags), string(exported)))
	if err != nil {
		return libraries{}, err
	}
	built := libraries{dir: dir}
	if sanitize {
		path, err := gcc("", "-print-file-name=libasan.so")
		if err != nil {
			return built, err
		}
		built.sanitizer = strings.TrimSpace(path)
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return built, err
	}
	lock, err := os.Create(dir + ".lock")
	if err != nil {
		return built, err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return built, err
	}
	if _, err := os.Stat(dir); err == nil {
		return built, nil
	}
	return built, compile(dir, flags, exported)
}

func compile(dir string, flags []string, exported symbols) error {
	scratch := dir + ".build"
	if err := os.RemoveAll(scratch); err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if err := os.CopyFS(scratch, sources); err != nil {
		return err
	}
	work := filepath.Join(scratch, "c")
	files, err := fs.Glob(os.DirFS(work), "*.c")
	if err != nil {
		return err
	}
	if err := exported.trim(filepath.Join(work, "symbols.map")); err != nil {
		return err
	}
	// No soname: preloaded, it must not also pass for the libibverbs that real providers link to.
	if _, err := gcc(work, slices.Concat(flags, files, []string{"-Wl,--version-script=symbols.map", "-o", "libibverbs.so.1"})...); err != nil {
		return err
	}
	hns := []string{"hns/libhns.c", "-Wl,--version-script=hns/symbols.map", "-L.", "-l:libibverbs.so.1", "-o", "hns/libhns.so.1"}
	if _, err := gcc(work, slices.Concat(flags, hns)...); err != nil {
		return err
	}
	cuda := []string{"cuda/libcuda.c", "-L.", "-l:libibverbs.so.1", "-o", "cuda/libcuda.so.1"}
	if _, err := gcc(work, slices.Concat(flags, cuda)...); err != nil {
		return err
	}
	return os.Rename(work, dir)
}

func gcc(dir string, args ...string) (string, error) {
	cmd := exec.Command("gcc", args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("gcc, which needs the headers of libibverbs-dev: %w\n%s", err, out)
	}
	return string(out), nil
}
