package rdsinfo

import (
	"errors"
	"fmt"
	"net/netip"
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

// Visitor takes queued messages one at a time, in place of the Snapshot, which
// spares the memory for them. It sees none of a queue that fails.
type Visitor func(queue Table, m Message)

// Decode reads the given tables, or all of them, through query: from a capture,
// say, or from a socket in another network namespace. Host.Read reads this
// host's. visit may be nil.
func Decode(query Query, visit Visitor, tables ...Table) *Snapshot {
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
			s.SendQueue, err = readQueue(r, t, visit)
		case RetransmitQueue:
			s.RetransmitQueue, err = readQueue(r, t, visit)
		case ReceiveQueue:
			s.ReceiveQueue, err = readQueue(r, t, visit)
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
			if size > maxTableBytes {
				return nil, 0, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, size, maxTableBytes)
			}
			size = max(size, len(r.buf))
			r.buf = make([]byte, min(size+size/4, maxTableBytes))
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

// records is one form of a table, valid until the reader's next call.
type records struct {
	data []byte
	each int
	wide bool
}

func (rs records) all(yield func(cursor) bool) {
	for rest := rs.data; len(rest) > 0; rest = rest[rs.each:] {
		if !yield(cursor{rest: rest[:rs.each], wide: rs.wide}) {
			return
		}
	}
}

func decodeAll[T any](rs records, decode func(cursor) T) []T {
	if len(rs.data) == 0 {
		return nil
	}
	rows := make([]T, 0, len(rs.data)/rs.each)
	for c := range rs.all {
		rows = append(rows, decode(c))
	}
	return rows
}

// form returns no records with an error.
func (r *reader) form(t Table, wide bool) (records, error) {
	option, least := layouts[t].option4, layouts[t].least4
	if wide {
		option, least = layouts[t].option6, layouts[t].least6
	}
	data, each, err := r.fetch(option)
	switch {
	case err != nil || len(data) == 0:
		return records{}, err
	case each < least:
		return records{}, fmt.Errorf("records of %d bytes are too short: at least %d are needed", each, least)
	case len(data)%each != 0:
		return records{}, fmt.Errorf("%d bytes are not a whole number of %d-byte records", len(data), each)
	}
	return records{data, each, wide}, nil
}

// bestForm prefers the IPv6 form, which lists IPv4 rows too. It is also the
// only one whose send and retransmit queues have addresses on mainline.
func (r *reader) bestForm(t Table) (records, error) {
	if layouts[t].option6 != 0 {
		if rs, err := r.form(t, true); !errors.Is(err, ErrUnsupported) {
			return rs, err
		}
	}
	return r.form(t, false)
}

func readTable[T any](r *reader, t Table, decode func(cursor) T) ([]T, error) {
	rs, err := r.bestForm(t)
	return decodeAll(rs, decode), err
}

func readQueue(r *reader, t Table, visit Visitor) ([]Message, error) {
	if visit == nil {
		return readTable(r, t, decodeMessage)
	}
	rs, err := r.bestForm(t)
	for c := range rs.all {
		visit(t, decodeMessage(c))
	}
	return nil, err
}

// readConnections makes up for mainline's IPv6 form, which has no TOS, from other tables.
func readConnections(r *reader) ([]Connection, error) {
	rs, err := r.form(Connections, true)
	if err != nil && !errors.Is(err, ErrUnsupported) {
		return nil, err
	}
	rows := decodeAll(rs, decodeConnection)
	mapped := func(c Connection) bool { return c.Remote.Is4() && !c.TOS.Valid }
	if err != nil || slices.ContainsFunc(rows, mapped) {
		if rs, err = r.form(Connections, false); err != nil {
			return nil, err
		}
		rows = append(decodeAll(rs, decodeConnection), slices.DeleteFunc(rows, mapped)...)
	}
	findIPv6TOS(r, rows)
	return rows, nil
}

func findIPv6TOS(r *reader, rows []Connection) {
	type pair struct{ local, remote netip.Addr }
	lacking := map[pair][]*Connection{}
	for i := range rows {
		switch c := &rows[i]; {
		case c.TOS.Valid || !c.Remote.Is6():
		case c.Transport == "infiniband":
			lacking[pair{c.Local, c.Remote}] = append(lacking[pair{c.Local, c.Remote}], c)
		case c.Transport == "tcp" || c.Transport == "loopback":
			c.TOS.Valid = true // Mainline's rds_tcp turns every TOS into 0.
		}
	}
	if len(lacking) == 0 {
		return
	}
	// Both tables are walks of the same list, so rows between the same addresses
	// come in the same order. If this read fails, or their numbers differ, the TOS stays unknown.
	rs, _ := r.form(RDMAConnections, true)
	found := map[pair][]Optional[uint8]{}
	for record := range rs.all {
		c := decodeRDMAConnection(record)
		found[pair{c.Local, c.Remote}] = append(found[pair{c.Local, c.Remote}], c.TOS)
	}
	for k, connections := range lacking {
		if len(found[k]) == len(connections) {
			for i, c := range connections {
				c.TOS = found[k][i]
			}
		}
	}
}
