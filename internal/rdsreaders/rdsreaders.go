// Package rdsreaders finds RDS sockets whose programs have stopped reading. Such a socket fills up, the
// kernel marks its port as congested, and every sender to it gets ENOBUFS, while pings still pass.
package rdsreaders

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/rdsinfo"
)

// Watcher compares each look at the kernel's tables with the one before. It is not safe for concurrent use.
type Watcher struct {
	read   func(rdsinfo.Visitor, ...rdsinfo.Table) (*rdsinfo.Snapshot, error)
	procfs string
	judge  fabric.ReaderJudge

	// updates is the kernel's count of congestion updates at the last walk, and idle says that no socket was full then.
	updates uint64
	idle    bool
	// owners remembers who has each stalled socket, by inode, so that the processes are searched once.
	owners map[uint64]int
}

// New returns a Watcher of a host.
func New(host rdsinfo.Host) *Watcher {
	return &Watcher{read: host.Visit, procfs: cmp.Or(host.Procfs, "/proc")}
}

// Look returns the readers that have stalled. A host without RDS has none.
func (w *Watcher) Look(now time.Time) ([]fabric.StalledReader, error) {
	full, sockets, err := w.fullSockets()
	if errors.Is(err, rdsinfo.ErrNotLoaded) {
		err = nil
	}
	stalled := w.judge.Judge(full, now)
	owners := map[uint64]int{}
	for i := range stalled {
		s := &stalled[i]
		socket := sockets[netip.AddrPortFrom(s.Address, s.Port)]
		s.PID = int(socket.PID.Value)
		if inode := socket.Inode.Value; s.PID <= 0 && socket.Inode.Valid {
			pid, searched := w.owners[inode]
			if !searched {
				pid = w.owner(inode)
			}
			s.PID, owners[inode] = pid, pid
		}
		if s.PID > 0 {
			name, _ := os.ReadFile(filepath.Join(w.procfs, strconv.Itoa(s.PID), "comm")) // another user's may be hidden
			s.Process = fabric.ValidText(strings.TrimSpace(string(name)))
		}
	}
	w.owners = owners
	return stalled, err
}

// fullSockets walks the receive queues only if a port may be congested: the walk takes locks of the data path.
func (w *Watcher) fullSockets() (full []fabric.FullSocket, sockets map[netip.AddrPort]rdsinfo.Socket, err error) {
	counted, err := w.read(nil, rdsinfo.Counters)
	if err != nil {
		return nil, nil, err
	}
	updates, known := uint64(0), false
	for _, c := range counted.Counters {
		if c.Name == "cong_update_queued" {
			updates, known = c.Value, true
		}
	}
	if known && w.idle && updates == w.updates {
		return nil, nil, nil
	}

	queues := map[netip.AddrPort]fabric.FullSocket{}
	s, err := w.read(func(_ rdsinfo.Table, m rdsinfo.Message) {
		bound := netip.AddrPortFrom(m.Local, m.LocalPort)
		q, seen := queues[bound]
		if !seen {
			q = fabric.FullSocket{Bound: bound, Oldest: fabric.OldestMessage{From: netip.AddrPortFrom(m.Remote, m.RemotePort), Sequence: m.Sequence}}
		}
		q.QueuedBytes += uint64(m.Bytes)
		queues[bound] = q
	}, rdsinfo.Sockets, rdsinfo.ReceiveQueue)
	if err == nil {
		err = errors.Join(s.Errors[rdsinfo.Sockets], s.Errors[rdsinfo.ReceiveQueue])
	}
	if err != nil {
		w.idle = false
		return nil, nil, fmt.Errorf("read the RDS sockets and their queues: %w", err)
	}
	sockets = map[netip.AddrPort]rdsinfo.Socket{}
	for _, socket := range s.Sockets {
		bound := netip.AddrPortFrom(socket.Bound, socket.BoundPort)
		// The kernel marks a port once its buffer is full, and clears the mark only under half of that.
		q, queued := queues[bound]
		marked := 2*q.QueuedBytes >= uint64(socket.ReceiveBuffer)
		if socket.Congested.Valid {
			marked = socket.Congested.Value
		}
		if queued && marked {
			full, sockets[bound] = append(full, q), socket
		}
	}
	w.updates, w.idle = updates, len(full) == 0
	return full, sockets, nil
}

// owner returns a process that has the socket open, or 0. Without privileges only this user's can be seen.
func (w *Watcher) owner(inode uint64) int {
	wanted := fmt.Sprintf("socket:[%d]", inode)
	processes, _ := os.ReadDir(w.procfs)
	for _, process := range processes {
		pid, err := strconv.Atoi(process.Name())
		if err != nil {
			continue
		}
		dir := filepath.Join(w.procfs, process.Name(), "fd")
		descriptors, _ := os.ReadDir(dir)
		for _, fd := range descriptors {
			if target, _ := os.Readlink(filepath.Join(dir, fd.Name())); target == wanted {
				return pid
			}
		}
	}
	return 0
}
