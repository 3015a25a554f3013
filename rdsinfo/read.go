package rdsinfo

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
)

const (
	// Most tables fit at once, which spares the kernel a second walk under its locks.
	firstBufferBytes = 16 << 10
	// A table can grow between the call that gives its size and the next.
	maxAttempts = 5
)

// Query is one getsockopt call for an information table. It fills buf, and
// returns the size of one record and of the whole table. Where buf is too small
// it returns syscall.ENOSPC with the size needed, and for a table that does not
// exist, syscall.ENOPROTOOPT.
type Query func(option int, buf []byte) (recordBytes, tableBytes int, err error)

// Decode reads the given tables, or all of them, through query: from a capture,
// say, or from a socket in another network namespace. Host.Read reads this host's.
func Decode(query Query, tables ...Table) *Snapshot {
	if len(tables) == 0 {
		tables = Tables()
	}
	r := &reader{query: query, buf: make([]byte, firstBufferBytes)}
	s := &Snapshot{Errors: map[Table]error{}}
	for _, t := range tables {
		var err error
		switch t {
		case Counters:
			s.Counters, err = readTable(r, t, decodeCounter)
		case Connections:
			s.Connections, err = readConnections(r)
		case SendQueue:
			s.SendQueue, err = readTable(r, t, decodeMessage)
		case RetransmitQueue:
			s.RetransmitQueue, err = readTable(r, t, decodeMessage)
		case ReceiveQueue:
			s.ReceiveQueue, err = readTable(r, t, decodeMessage)
		case Sockets:
			s.Sockets, err = readTable(r, t, decodeSocket)
		case TCPSockets:
			s.TCPSockets, err = readTable(r, t, decodeTCPSocket)
		case RDMAConnections:
			s.RDMAConnections, err = readTable(r, t, decodeRDMAConnection)
		case Paths:
			s.Paths, err = readTable(r, t, decodePaths)
		default:
			err = ErrUnsupported
		}
		if err != nil {
			s.Errors[t] = fmt.Errorf("read RDS table %s: %w", t, err)
		}
	}
	return s
}

// reader shares one buffer between the tables of a snapshot.
type reader struct {
	query Query
	buf   []byte
}

// fetch returns a table's bytes, which are valid until the next call.
func (r *reader) fetch(option int) (data []byte, recordBytes int, err error) {
	for range maxAttempts {
		recordBytes, size, err := r.query(option, r.buf)
		switch {
		case errors.Is(err, syscall.ENOPROTOOPT):
			return nil, 0, ErrUnsupported
		case errors.Is(err, syscall.ENOSPC):
			if size > MaxTableBytes {
				return nil, 0, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, size, MaxTableBytes)
			}
			size = max(size, len(r.buf))
			r.buf = make([]byte, min(size+size/4, MaxTableBytes))
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return nil, 0, err
		case size < 0 || size > len(r.buf):
			return nil, 0, fmt.Errorf("the kernel reports %d bytes in a buffer of %d", size, len(r.buf))
		default:
			return r.buf[:size], recordBytes, nil
		}
	}
	return nil, 0, fmt.Errorf("it kept changing through %d attempts", maxAttempts)
}

// readTable prefers the IPv6 form, which lists IPv4 rows too. It is also the
// only one whose send and retransmit queues have addresses on mainline.
func readTable[T any](r *reader, t Table, decode func(cursor) T) ([]T, error) {
	if layouts[t].option6 != 0 {
		rows, err := readForm(r, t, true, decode)
		if !errors.Is(err, ErrUnsupported) {
			return rows, err
		}
	}
	return readForm(r, t, false, decode)
}

func readForm[T any](r *reader, t Table, wide bool, decode func(cursor) T) ([]T, error) {
	option, least := layouts[t].option4, layouts[t].least4
	if wide {
		option, least = layouts[t].option6, layouts[t].least6
	}
	data, recordBytes, err := r.fetch(option)
	switch {
	case err != nil || len(data) == 0:
		return nil, err
	case recordBytes < least:
		return nil, fmt.Errorf("records of %d bytes are too short: at least %d are needed", recordBytes, least)
	case len(data)%recordBytes != 0:
		return nil, fmt.Errorf("%d bytes are no whole number of %d-byte records", len(data), recordBytes)
	}
	rows := make([]T, 0, len(data)/recordBytes)
	for record := range slices.Chunk(data, recordBytes) {
		rows = append(rows, decode(cursor{rest: record, wide: wide}))
	}
	return rows, nil
}

// readConnections takes IPv4 rows from the IPv4 form where the IPv6 form has no TOS, as on mainline.
func readConnections(r *reader) ([]Connection, error) {
	rows, err := readForm(r, Connections, true, decodeConnection)
	if err != nil && !errors.Is(err, ErrUnsupported) {
		return nil, err
	}
	lacksTOS := func(c Connection) bool { return c.Remote.Is4() && !c.TOS.Valid }
	if err == nil && !slices.ContainsFunc(rows, lacksTOS) {
		return rows, nil
	}
	narrow, err := readForm(r, Connections, false, decodeConnection)
	if err != nil {
		return nil, err
	}
	return append(narrow, slices.DeleteFunc(rows, lacksTOS)...), nil
}
