// Package standin is a test-only RDMA fabric: a libibverbs.so.1 over shared memory, with a set
// latency and rate, that refuses what an adapter refuses, records what it was given, and fails on demand.
//
//	fabric, err := standin.New(t.TempDir(), standin.Options{RoundTrip: 2 * time.Microsecond})
//	defer fabric.Close()
//	host := fabric.AddHost("a", standin.MLX5RoCE())
//	cmd.Env = append(os.Environ(), host.Env()...)
//
// Only New returns an error. The rest panics on a description that is impossible or a name that does
// not exist, which are mistakes in the test, and when it cannot use its own folder.
package standin

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Rate is in bits a second.
type Rate uint64

// Units of Rate.
const (
	Mbit Rate = 1e6
	Gbit Rate = 1e9
)

// Options apply to a whole fabric. The zero value is as fast as memory.
type Options struct {
	// RoundTrip is the time there and back, for a message of no size.
	RoundTrip time.Duration
	// Rate paces payload bytes on each port, in each direction. Zero leaves them unpaced.
	Rate Rate
	// TimingOnly copies only the first and last 128 bytes of a message. Keys and bounds are still checked.
	TimingOnly bool
	// Sanitize builds the libraries with AddressSanitizer and UBSan.
	Sanitize bool
}

// Fabric is a set of hosts and the networks between them. It is safe for concurrent use.
type Fabric struct {
	dir       string
	options   Options
	libraries libraries
	file      *os.File
	memory    []byte
	shared    *shared

	mu       sync.Mutex // guards what follows, and all writes to shared
	hosts    int
	lids     uint16
	networks map[string]uint32
}

// New makes an empty fabric that keeps its files in dir. It compiles the libraries on first use.
func New(dir string, options Options) (*Fabric, error) {
	built, err := build(options.Sanitize, allSymbols)
	if err != nil {
		return nil, fmt.Errorf("build the stand-in device: %w", err)
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	fd, err := unix.MemfdCreate("standin", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create the fabric's memory: %w", err)
	}
	f := &Fabric{dir: dir, options: options, libraries: built, file: os.NewFile(uintptr(fd), "standin"), networks: map[string]uint32{}}
	if err = f.file.Truncate(fileBytes); err == nil {
		f.memory, err = unix.Mmap(fd, 0, int(unsafe.Sizeof(shared{})), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("map the fabric's memory: %w", err), f.file.Close())
	}
	f.shared = (*shared)(unsafe.Pointer(&f.memory[0]))
	f.shared.id = rand.Uint64()
	f.shared.oneWay = picoseconds(options.RoundTrip) / 2
	f.shared.timingOnly = flag(options.TimingOnly)
	f.shared.tscIsStable = flag(kernelTrustsTSC())
	f.shared.generation.Store(2) // an empty route cache reads as generation 0
	return f, nil
}

// Close frees the fabric. Stop its processes first, and use nothing of it afterwards.
func (f *Fabric) Close() error {
	return errors.Join(unix.Munmap(f.memory), f.file.Close())
}

func picoseconds(d time.Duration) int64 { return d.Nanoseconds() * 1000 }

func kernelTrustsTSC() bool {
	source, err := os.ReadFile("/sys/devices/system/clocksource/clocksource0/current_clocksource")
	return err == nil && runtime.GOARCH == "amd64" && strings.TrimSpace(string(source)) == "tsc"
}

// change runs write so that no process acts on half of it. The caller holds mu.
func (f *Fabric) change(write func()) {
	f.shared.generation.Add(1)
	defer f.shared.generation.Add(1)
	write()
}

// wake makes every process look for new events.
func (f *Fabric) wake() {
	const futexWake = 1
	for i := range f.shared.process {
		if process := &f.shared.process[i]; process.alive() {
			process.doorbell.Add(1)
			_, _, _ = unix.Syscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&process.doorbell)), futexWake, 1)
		}
	}
}

func (f *Fabric) network(name string) uint32 {
	if _, known := f.networks[name]; !known {
		f.networks[name] = uint32(len(f.networks))
	}
	return f.networks[name]
}

// takeLIDs hands them out in blocks of four, which the recorded exchanges of the contract's tests rely on.
func (f *Fabric) takeLIDs(n int) (first uint16) {
	first = f.lids + 1
	f.lids += uint16((n + 3) / 4 * 4)
	return first
}

func must(err error) {
	if err != nil {
		panic(fmt.Errorf("standin: %w", err))
	}
}

func require(ok bool, format string, args ...any) {
	if !ok {
		must(fmt.Errorf(format, args...))
	}
}
