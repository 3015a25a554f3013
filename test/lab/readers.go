package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// HWCounters returns the hw_counters of the guest's port on a rail, such as sent_pkts, rcvd_pkts and completer_retry_err.
func (g *Guest) HWCounters(ctx context.Context, rail int) (map[string]uint64, error) {
	output, err := g.Run(ctx, fmt.Sprintf("cd /sys/class/infiniband/rxe%d/ports/1/hw_counters; grep -H . *", rail))
	if err != nil {
		return nil, err
	}
	counters := map[string]uint64{}
	for line := range strings.FieldsSeq(output) {
		name, value, _ := strings.Cut(line, ":")
		if counters[name], err = strconv.ParseUint(value, 10, 64); err != nil {
			return nil, fmt.Errorf("guest %s: counter %s: %w", g.Name(), name, err)
		}
	}
	delete(counters, "lifespan") // a setting
	return counters, nil
}

// Resources are counts of RDMA objects, the kernel's own included.
type Resources struct {
	QPs      int `json:"qp"` //nolint:revive // queue pairs, not queries a second
	MRs      int `json:"mr"`
	CQs      int `json:"cq"`
	PDs      int `json:"pd"`
	SRQs     int `json:"srq"`
	CMIDs    int `json:"cm_id"`
	Contexts int `json:"ctx"`
}

// Resources returns what exists on the guest's device on a rail. An RDS connection over RDMA keeps objects of its own.
func (g *Guest) Resources(ctx context.Context, rail int) (Resources, error) {
	output, err := g.Run(ctx, fmt.Sprintf("rdma -j resource show rxe%d", rail))
	if err != nil {
		return Resources{}, err
	}
	var devices []Resources
	if err := json.Unmarshal([]byte(output), &devices); err != nil || len(devices) != 1 {
		return Resources{}, fmt.Errorf("guest %s: unexpected output of rdma resource: %s", g.Name(), output)
	}
	return devices[0], nil
}

// Counter counts packets that arrive at a guest, before any incoming fault drops them.
type Counter struct {
	guest  *Guest
	table  string
	remove Undo
}

// CountDSCP counts the RDMA packets, of IPv4 or IPv6, that arrive on a rail with a DSCP.
func (g *Guest) CountDSCP(ctx context.Context, rail int, dscp uint8) (*Counter, error) {
	return g.CountPackets(ctx, rail,
		fmt.Sprintf("%s ip dscp %d", RDMATraffic.match(), dscp), fmt.Sprintf("%s ip6 dscp %d", RDMATraffic.match(), dscp))
}

// CountPackets counts the packets that arrive on a rail, summed over nftables matches such as "tcp dport 16385".
func (g *Guest) CountPackets(ctx context.Context, rail int, matches ...string) (*Counter, error) {
	if err := g.checkRail(rail); err != nil {
		return nil, err
	}
	table, undo, err := g.addTable(ctx, rail, "raw", "counter", matches)
	if err != nil {
		return nil, err
	}
	return &Counter{guest: g, table: table, remove: once(undo)}, nil
}

var counterLine = regexp.MustCompile(`counter packets (\d+)`)

// Packets returns the count so far.
func (c *Counter) Packets(ctx context.Context) (uint64, error) {
	output, err := c.guest.Run(ctx, "nft list table "+c.table)
	if err != nil {
		return 0, err
	}
	matches := counterLine.FindAllStringSubmatch(output, -1)
	if len(matches) == 0 {
		return 0, fmt.Errorf("guest %s: no counter in %s", c.guest.Name(), output)
	}
	var sum uint64
	for _, match := range matches {
		packets, _ := strconv.ParseUint(match[1], 10, 64)
		sum += packets
	}
	return sum, nil
}

// Close removes the counter.
func (c *Counter) Close(ctx context.Context) error { return c.remove(ctx) }
