package rds

import "github.com/fabric-exporter/fabric_exporter/rdsinfo"

var (
	queueMessagesDesc = desc("queue_messages", "Messages that wait to be sent (send), acknowledged (retransmit) or read (receive).", pairLabels, "queue")
	queueBytesDesc    = desc("queue_bytes", "Payload of the messages in the queue.", pairLabels, "queue")

	queueNames = map[rdsinfo.Table]string{rdsinfo.SendQueue: "send", rdsinfo.RetransmitQueue: "retransmit", rdsinfo.ReceiveQueue: "receive"}
)

type queueKey struct {
	pair
	table rdsinfo.Table
}

type depth struct{ messages, bytes float64 }

// depths sums messages as they are decoded, so that none is kept.
type depths struct {
	byKey map[queueKey]*depth
	// The kernel lists one connection's or socket's messages together, so most need no look-up.
	lastKey queueKey
	last    *depth
}

func (d *depths) add(table rdsinfo.Table, m rdsinfo.Message) {
	if k := (queueKey{pair{m.Local, m.Remote, m.TOS}, table}); d.last == nil || k != d.lastKey {
		if d.lastKey, d.last = k, d.byKey[k]; d.last == nil {
			d.last = new(depth)
			d.byKey[k] = d.last
		}
	}
	d.last.messages++
	d.last.bytes += float64(m.Bytes)
}

func (s *series) queues(snapshot *rdsinfo.Snapshot, found map[queueKey]*depth) {
	// A message without addresses could be any connection's, and then no queue is known to be empty.
	vague := map[rdsinfo.Table]bool{}
	for k := range found {
		vague[k.table] = vague[k.table] || !k.remote.IsValid() || !k.tos.Valid
	}
	// Otherwise a connection's empty queue is a measured 0, which an alert on growth needs.
	empty := new(depth)
	for table := range queueNames {
		if vague[table] || snapshot.Errors[table] != nil {
			continue
		}
		for _, c := range snapshot.Connections {
			if k := (queueKey{pair{c.Local, c.Remote, c.TOS}, table}); c.TOS.Valid && found[k] == nil {
				found[k] = empty
			}
		}
	}
	for k, d := range found {
		labels := k.labels(queueBytesDesc, queueNames[k.table])
		s.gauge(queueMessagesDesc, d.messages, labels)
		s.gauge(queueBytesDesc, d.bytes, labels)
	}
}
