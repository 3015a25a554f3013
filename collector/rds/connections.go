package rds

import (
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fabric-exporter/fabric_exporter/rdsinfo"
)

var (
	pairLabels       = []string{"local", "remote", "tos"}
	connectionLabels = []string{"local", "remote", "tos", "transport"}

	upDesc         = desc("connection_up", "Whether the connection is established. Where the kernel gives no TOS, whether all between these addresses are.", connectionLabels)
	connectingDesc = desc("connection_connecting", "Whether the kernel is trying to establish the connection.", connectionLabels)
	nextTXDesc     = desc("connection_next_transmit_sequence", "Sequence number of the next message to be queued on the connection's first path.", connectionLabels)
	nextRXDesc     = desc("connection_next_receive_sequence", "Sequence number of the next message expected on the connection's first path.", connectionLabels)

	pathUpDesc       = desc("path_up", "Whether this path of the connection is established.", connectionLabels, "path")
	pathAttemptsDesc = desc("path_connect_attempts", "Attempts to connect the path, as the kernel counts them.", connectionLabels, "path")
	pathReasonDesc   = desc("path_disconnect_reason", "The kernel's number for why the path last went down. Its meaning differs between kernels.", connectionLabels, "path")
	pathAttemptDesc  = desc("path_last_attempt_timestamp_seconds", "When the kernel last tried to connect the path.", connectionLabels, "path")
	pathConnectDesc  = desc("path_last_connect_timestamp_seconds", "When the path last came up.", connectionLabels, "path")
	pathResetDesc    = desc("path_last_reset_timestamp_seconds", "When the path was last reset.", connectionLabels, "path")

	serviceLevelDesc = desc("connection_service_level", "Service level of the RDMA connection.", connectionLabels)
)

type connectionKey struct {
	pair
	transport string
}

func (s *series) connections(rows []rdsinfo.Connection) {
	type row = rdsinfo.Connection
	for k, same := range groupBy(rows, func(c *row) connectionKey {
		return connectionKey{pair{c.Local, c.Remote, c.TOS}, c.Transport}
	}) {
		labels := k.labels(upDesc, k.transport)
		s.gauge(upDesc, oneIf(!slices.ContainsFunc(same, func(c *row) bool { return !c.Connected })), labels)
		s.gauge(connectingDesc, oneIf(slices.ContainsFunc(same, func(c *row) bool { return c.Connecting })), labels)
		s.gauge(nextTXDesc, sum(same, func(c *row) uint64 { return c.NextTX }), labels)
		s.gauge(nextRXDesc, sum(same, func(c *row) uint64 { return c.NextRX }), labels)
	}
}

type (
	rdmaRow   = rdsinfo.RDMAConnection
	rdmaValue = rdsinfo.Optional[uint64]
)

func always(v uint32) rdmaValue { return rdmaValue{Value: uint64(v), Valid: true} }

func widen[N uint16 | uint32](v rdsinfo.Optional[N]) rdmaValue {
	return rdmaValue{Value: uint64(v.Value), Valid: v.Valid}
}

// inUse is the distance between a ring's two counters, which wrap at 32 bits.
// The kernel reads them without a lock, so frees can run ahead: that is no figure.
func inUse(allocs, frees rdsinfo.Optional[uint32]) rdmaValue {
	used := int32(allocs.Value - frees.Value)
	return rdmaValue{Value: uint64(used), Valid: allocs.Valid && frees.Valid && used >= 0}
}

// cacheBytes is for mainline, which counts KiB. UEK's unit is not known.
func cacheBytes(c *rdmaRow) rdmaValue {
	kib := int32(c.CacheAllocs.Value)
	return rdmaValue{Value: uint64(kib) << 10, Valid: c.CacheAllocs.Valid && kib >= 0 && !c.FragmentBytes.Valid}
}

type rdmaMetric struct {
	desc  *prometheus.Desc
	kind  prometheus.ValueType
	field func(*rdmaRow) rdmaValue
}

func rdmaGauge(name, help string, field func(*rdmaRow) rdmaValue) rdmaMetric {
	return rdmaMetric{desc("connection_"+name, help, connectionLabels), prometheus.GaugeValue, field}
}

func rdmaCounter(name, help string, field func(*rdmaRow) rdmaValue) rdmaMetric {
	return rdmaMetric{desc("connection_"+name, help, connectionLabels), prometheus.CounterValue, field}
}

var rdmaMetrics = []rdmaMetric{
	rdmaGauge("send_ring_entries", "Size of the RDMA send ring.", func(c *rdmaRow) rdmaValue { return always(c.MaxSendWR) }),
	rdmaGauge("receive_ring_entries", "Size of the RDMA receive ring.", func(c *rdmaRow) rdmaValue { return always(c.MaxReceiveWR) }),
	rdmaGauge("max_send_segments", "Most scatter-gather entries in one send.", func(c *rdmaRow) rdmaValue { return always(c.MaxSendSGE) }),
	rdmaGauge("max_memory_regions", "Most memory regions in the device's pool.", func(c *rdmaRow) rdmaValue { return always(c.MaxMRs) }),
	rdmaGauge("max_memory_region_pages", "Most pages in one memory region.", func(c *rdmaRow) rdmaValue { return always(c.MRPages) }),
	rdmaGauge("receive_cache_bytes", "Memory of the receive fragments that are kept for reuse.", cacheBytes),
	// The rest are UEK's.
	rdmaGauge("send_ring_used_entries", "Entries of the send ring in use.", func(c *rdmaRow) rdmaValue { return inUse(c.SendAllocs, c.SendFrees) }),
	rdmaGauge("receive_ring_used_entries", "Receives posted to the ring.", func(c *rdmaRow) rdmaValue { return inUse(c.ReceiveAllocs, c.ReceiveFrees) }),
	rdmaGauge("send_credits", "Sends that flow control allows now.", func(c *rdmaRow) rdmaValue { return widen(c.SendCredits) }),
	rdmaGauge("post_credits", "Posted receives that the peer has not been told of.", func(c *rdmaRow) rdmaValue { return widen(c.PostCredits) }),
	rdmaGauge("fragment_bytes", "Size of a fragment.", func(c *rdmaRow) rdmaValue { return widen(c.FragmentBytes) }),
	rdmaCounter("transmit_bytes_total", "Bytes sent in messages.", func(c *rdmaRow) rdmaValue { return c.SentBytes }),
	rdmaCounter("receive_bytes_total", "Bytes received in messages.", func(c *rdmaRow) rdmaValue { return c.ReceivedBytes }),
	rdmaCounter("rdma_read_bytes_total", "Bytes moved by RDMA reads.", func(c *rdmaRow) rdmaValue { return c.ReadBytes }),
	rdmaCounter("rdma_write_bytes_total", "Bytes moved by RDMA writes.", func(c *rdmaRow) rdmaValue { return c.WrittenBytes }),
}

func (s *series) rdmaConnections(rows []rdmaRow) {
	for k, same := range groupBy(rows, func(c *rdmaRow) pair { return pair{c.Local, c.Remote, c.TOS} }) {
		// The kernel fills in nothing for a connection that is not up.
		if same = slices.DeleteFunc(same, func(c *rdmaRow) bool { return !c.Up() }); len(same) == 0 {
			continue
		}
		labels := k.labels(upDesc, "infiniband")
		if level := same[0].ServiceLevel; level.Valid {
			s.gauge(serviceLevelDesc, float64(level.Value), labels)
		}
		for _, m := range rdmaMetrics {
			if !slices.ContainsFunc(same, func(c *rdmaRow) bool { return !m.field(c).Valid }) {
				total := sum(same, func(c *rdmaRow) uint64 { return m.field(c).Value })
				*s = append(*s, sample{m.desc, m.kind, total, labels})
			}
		}
	}
}

func (s *series) paths(rows []rdsinfo.ConnectionPaths) {
	type row = rdsinfo.ConnectionPaths
	for k, same := range groupBy(rows, func(c *row) connectionKey {
		return connectionKey{pair{c.Local, c.Remote, rdsinfo.Optional[uint8]{Value: c.TOS, Valid: true}}, c.Transport}
	}) {
		// Times and reasons cannot be added. Of rows that look alike, the one with a path down says most.
		down := func(p rdsinfo.Path) bool { return !p.Connected }
		worst := max(slices.IndexFunc(same, func(c *row) bool { return slices.ContainsFunc(c.Paths, down) }), 0)
		for i, p := range same[worst].Paths {
			labels := k.labels(pathUpDesc, k.transport, strconv.Itoa(i))
			s.gauge(pathUpDesc, oneIf(p.Connected), labels)
			s.gauge(pathAttemptsDesc, float64(p.ConnectAttempts), labels)
			s.gauge(pathReasonDesc, float64(p.DisconnectReason), labels)
			s.timestamp(pathAttemptDesc, p.LastAttempt, labels)
			s.timestamp(pathConnectDesc, p.LastConnect, labels)
			s.timestamp(pathResetDesc, p.LastReset, labels)
		}
	}
}

func (s *series) timestamp(d *prometheus.Desc, t time.Time, labels labelSet) {
	if !t.IsZero() {
		s.gauge(d, float64(t.Unix()), labels)
	}
}
