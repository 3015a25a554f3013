package rdsreaders

import (
	"net/netip"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/sysfs/sysfstest"
	"github.com/fabric-exporter/fabric_exporter/rdsinfo"
)

// The lab has the test with a real kernel. This one has what only Oracle's kernel tells, and counts the walks.
func TestLook(t *testing.T) {
	local, start := netip.MustParseAddr("192.0.2.1"), time.Unix(1e9, 0)
	proc := sysfstest.New(t, "7/comm = oracle\n7/fd/3 -> socket:[99]\n8/comm = lms0")
	mainline := rdsinfo.Socket{Bound: local, BoundPort: 4000, ReceiveBuffer: 4096, Inode: rdsinfo.Optional[uint64]{Value: 99, Valid: true}}
	oracle := mainline
	oracle.PID, oracle.Congested = rdsinfo.Optional[int32]{Value: 8, Valid: true}, rdsinfo.Optional[bool]{Value: true, Valid: true}
	hidden := mainline
	hidden.Inode.Value = 100
	for name, c := range map[string]struct {
		socket  rdsinfo.Socket
		queued  uint32
		process string
		found   int
		walks   int
	}{
		"by inode":       {mainline, 5000, "oracle", 1, 7},
		"by Oracle's ID": {oracle, 5000, "lms0", 1, 7},
		"another user's": {hidden, 5000, "", 1, 7},
		"not full":       {mainline, 100, "", 0, 1},
	} {
		walks := 0
		w := &Watcher{procfs: proc.Root, read: func(visit rdsinfo.Visitor, _ ...rdsinfo.Table) (*rdsinfo.Snapshot, error) {
			if visit != nil {
				walks++
				visit(rdsinfo.ReceiveQueue, rdsinfo.Message{Local: local, LocalPort: 4000, Bytes: c.queued})
			}
			return &rdsinfo.Snapshot{Counters: []rdsinfo.Counter{{Name: "cong_update_queued", Value: 3}}, Sockets: []rdsinfo.Socket{c.socket}}, nil
		}}
		var stalled []fabric.StalledReader
		var err error
		for look := range 7 {
			stalled, err = w.Look(start.Add(time.Duration(look) * 5 * time.Second))
		}
		if err != nil || len(stalled) != c.found || walks != c.walks || (c.found > 0 && (stalled[0].Process != c.process || stalled[0].Port != 4000)) {
			t.Errorf("%s: %+v and %v, after %d walks", name, stalled, err, walks)
		}
	}
}
