package admit

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Port is what a heavy test has to itself: an RDMA port or, with port number 0, a network interface.
type Port struct {
	ID spec.PortID
	// Dir is the port's folder in sysfs, or empty. Locking it keeps the daemon and the command line
	// off each other's tests, with no file to create and no permission to have.
	Dir string
}

func (p Port) String() string {
	if p.ID.Number == 0 {
		return p.ID.Device
	}
	return p.ID.String()
}

// Calm tells whether a heavy test has used a port: two equal values without Heavy mean that none ran in between.
type Calm struct {
	Changes uint32
	Heavy   bool
}

// foreignFresh is how long a look at other processes' locks stands.
const foreignFresh = 50 * time.Millisecond

type portState struct {
	budget   budget
	calm     Calm
	lookedAt time.Time
	// holders counts this process's heavy tests, and shared says that they are lifted ones. fd is the locked folder, or -1.
	holders int
	shared  bool
	fd      int
}

func (l *Limiter) port(id spec.PortID) *portState {
	if l.ports[id] == nil {
		l.ports[id] = &portState{}
	}
	return l.ports[id]
}

// Calm returns the state of a port, which covers the tests of other processes on this host too.
func (l *Limiter) Calm(p Port) Calm {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.port(p.ID).observe(p)
}

func (s *portState) observe(p Port) Calm {
	if s.holders == 0 && time.Since(s.lookedAt) > foreignFresh {
		s.lookedAt = time.Now()
		s.set(heldElsewhere(p.Dir))
	}
	return s.calm
}

func (s *portState) set(heavy bool) {
	if heavy != s.calm.Heavy {
		s.calm = Calm{s.calm.Changes + 1, heavy}
	}
}

// lock takes the port. Where its folder cannot be opened, the lock holds within this process.
func (s *portState) lock(p Port, shared bool) bool {
	if s.holders > 0 {
		if !shared || !s.shared || s.holders == ExemptOnPort {
			return false
		}
		s.holders++
		return true
	}
	fd, err := openDir(p.Dir)
	if err == nil {
		if errors.Is(unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
			_ = unix.Close(fd)
			return false
		}
		// flock cannot be looked at without taking it, so a record lock marks the port for onlookers.
		_ = unix.FcntlFlock(uintptr(fd), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK})
	}
	s.holders, s.shared, s.fd = 1, shared, fd
	s.set(true)
	return true
}

func (s *portState) unlock() {
	s.holders--
	if s.holders > 0 {
		return
	}
	if s.fd >= 0 {
		_ = unix.Close(s.fd)
	}
	s.set(false)
}

func heldElsewhere(dir string) bool {
	fd, err := openDir(dir)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(uintptr(fd), unix.F_OFD_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}

func openDir(dir string) (int, error) {
	if dir == "" {
		return -1, unix.ENOENT
	}
	return unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
}
