package rdsinfo

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"syscall"
	"testing"
)

var oneCounter = record(40, at{0: "conn_reset"})

func TestOneTableHidesNoOther(t *testing.T) {
	k := kernel{10000: {oneCounter}, 10011: {}, 10015: {record(12, nil)}}
	s := Decode(func(option int, buf []byte) (int, int, error) {
		switch option {
		case 10012:
			return 0, 0, syscall.EAGAIN
		case 10013:
			return 50, 75, nil
		}
		return k.query(option, buf)
	}, nil)
	if len(s.Counters) != 1 || s.Errors[Counters] != nil || s.Errors[Connections] != nil {
		t.Errorf("good tables: %+v", s)
	}
	for _, table := range []Table{SendQueue, RetransmitQueue, Sockets} {
		if err := s.Errors[table]; err == nil || errors.Is(err, ErrUnsupported) {
			t.Errorf("%s: got %v, want a failure", table, err)
		}
	}
	for _, table := range []Table{ReceiveQueue, TCPSockets, RDMAConnections, Paths} {
		if err := s.Errors[table]; !errors.Is(err, ErrUnsupported) {
			t.Errorf("%s: got %v, want unsupported", table, err)
		}
	}
}

func TestTableThatGrowsBetweenCalls(t *testing.T) {
	for growths, ok := range map[int]bool{2: true, 100: false} {
		rows, calls := 500, 0
		s := Decode(func(option int, buf []byte) (int, int, error) {
			if calls++; calls <= growths {
				rows *= 2
			}
			return kernel{10000: slices.Repeat([][]byte{oneCounter}, rows)}.query(option, buf)
		}, nil, Counters)
		if !ok {
			rows = 0
		}
		if len(s.Counters) != rows || (s.Errors[Counters] == nil) != ok || calls > maxAttempts {
			t.Errorf("%d growths: %d rows after %d calls, %v", growths, len(s.Counters), calls, s.Errors)
		}
	}
}

func TestTableOverTheLimitIsRefusedAtOnce(t *testing.T) {
	calls := 0
	s := Decode(func(int, []byte) (int, int, error) { calls++; return 0, maxTableBytes + 1, syscall.ENOSPC }, nil, SendQueue)
	if !errors.Is(s.Errors[SendQueue], ErrTooLarge) || calls != 1 {
		t.Errorf("%v after %d calls", s.Errors, calls)
	}
}

func TestATableCostsBoundedMemory(t *testing.T) {
	const messageBytes = 24
	for _, c := range []struct{ size, rows, most int }{
		{1<<31 - 1, 0, 1 << 20},
		{maxTableBytes / messageBytes * messageBytes, maxTableBytes / messageBytes, 6 * maxTableBytes},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		s := Decode(func(option int, buf []byte) (int, int, error) {
			switch {
			case option != 10003:
				return 0, 0, syscall.ENOPROTOOPT
			case len(buf) < c.size:
				return 0, c.size, syscall.ENOSPC
			}
			return messageBytes, c.size, nil
		}, nil, SendQueue)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; len(s.SendQueue) != c.rows || used > uint64(c.most) {
			t.Errorf("a table of %d bytes gave %d rows and took %d bytes: %v", c.size, len(s.SendQueue), used, s.Errors)
		}
	}
}

func TestConnectionsAloneWalkNothingElse(t *testing.T) {
	var asked []int
	Decode(func(option int, _ []byte) (int, int, error) { asked = append(asked, option); return 65, 0, nil }, nil, Connections)
	if !slices.Equal(asked, []int{10011}) {
		t.Errorf("asked for %v", asked)
	}
}

func FuzzDecode(f *testing.F) {
	random := rand.NewChaCha8([32]byte{1})
	for size := -1; size < 400; size++ {
		data := make([]byte, 2*max(size, 1))
		_, _ = random.Read(data)
		f.Add(data, size, size%2 == 0)
		f.Add(data, size, size%2 != 0)
	}
	f.Fuzz(func(t *testing.T, data []byte, size int, ipv6 bool) {
		s := Decode(func(option int, buf []byte) (int, int, error) {
			if option > 10010 && option != 10020 && !ipv6 {
				return 0, 0, syscall.ENOPROTOOPT
			}
			if copy(buf, data) < len(data) {
				return 0, len(data), syscall.ENOSPC
			}
			return size, len(data), nil
		}, nil)
		for table, rows := range map[Table]int{
			Counters: len(s.Counters), SendQueue: len(s.SendQueue), Sockets: len(s.Sockets),
			TCPSockets: len(s.TCPSockets), RDMAConnections: len(s.RDMAConnections), Paths: len(s.Paths),
		} {
			if failed := s.Errors[table] != nil; (failed && rows > 0) || (!failed && rows*size != len(data)) {
				t.Errorf("%s: %d rows of %d bytes from %d, %v", table, rows, size, len(data), s.Errors[table])
			}
		}
		if _, err := json.Marshal(s); err != nil {
			t.Error(err)
		}
	})
}
