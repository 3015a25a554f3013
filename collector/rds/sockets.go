package rds

import (
	"github.com/fabric-exporter/fabric_exporter/rdsinfo"
)

var (
	socketsDesc       = desc("sockets", "Open RDS sockets.", []string{"state"})
	congestedDesc     = desc("sockets_congested", "Sockets whose receive buffer is full, so that senders are held back.", nil)
	sendBufferDesc    = desc("socket_send_buffer_limit_bytes", "Sum of the sockets' send buffer limits.", nil)
	receiveBufferDesc = desc("socket_receive_buffer_limit_bytes", "Sum of the sockets' receive buffer limits.", nil)

	tcpLabels        = []string{"local", "remote"}
	tcpSocketsDesc   = desc("tcp_sockets", "TCP sockets between the two addresses: one for each path.", tcpLabels)
	tcpRemainingDesc = desc("tcp_receive_remaining_bytes", "Payload still to come of messages that are partly received.", tcpLabels)
	tcpUnackedDesc   = desc("tcp_unacknowledged_bytes", "Bytes written to TCP whose acknowledgement RDS has not seen.", tcpLabels)

	queueMessagesDesc = desc("queue_messages", "Messages that wait to be sent (send), acknowledged (retransmit) or read (receive).", pairLabels, "queue")
	queueBytesDesc    = desc("queue_bytes", "Payload of the messages in the queue.", pairLabels, "queue")
)

func (s *series) sockets(rows []rdsinfo.Socket) {
	var bound, congested, send, receive float64
	reportsCongestion := false
	for i := range rows {
		k := &rows[i]
		bound += oneIf(k.Bound.IsValid())
		congested += oneIf(k.Congested.Value)
		reportsCongestion = reportsCongestion || k.Congested.Valid
		send += float64(k.SendBuffer)
		receive += float64(k.ReceiveBuffer)
	}
	s.gauge(socketsDesc, bound, "bound")
	s.gauge(socketsDesc, float64(len(rows))-bound, "unbound")
	s.gauge(sendBufferDesc, send)
	s.gauge(receiveBufferDesc, receive)
	if reportsCongestion {
		s.gauge(congestedDesc, congested)
	}
}

func (s *series) tcpSockets(rows []rdsinfo.TCPSocket) {
	type row = rdsinfo.TCPSocket
	for k, same := range groupBy(rows, func(t *row) pair { return pair{local: t.Local, remote: t.Remote} }) {
		labels := []string{address(k.local), address(k.remote)}
		s.gauge(tcpSocketsDesc, float64(len(same)), labels...)
		s.gauge(tcpRemainingDesc, sum(same, func(t *row) uint64 { return t.DataRemaining }), labels...)
		// Until a socket has seen its first acknowledgement, there is nothing to measure from.
		unacknowledged, known := 0.0, true
		for _, t := range same {
			known = known && (t.LastSeenUna != 0 || t.LastExpectedUna == 0)
			unacknowledged += float64(max(int32(t.LastExpectedUna-t.LastSeenUna), 0))
		}
		if known {
			s.gauge(tcpUnackedDesc, unacknowledged, labels...)
		}
	}
}

func (s *series) queues(snapshot *rdsinfo.Snapshot) {
	// An empty queue of a known connection is a measured 0, which an alert on growth needs.
	var known []pair
	for i := range snapshot.Connections {
		if c := &snapshot.Connections[i]; connectionTOS(c).Valid {
			known = append(known, pair{c.Local, c.Remote, connectionTOS(c)})
		}
	}
	for _, c := range snapshot.RDMAConnections {
		if c.TOS.Valid {
			known = append(known, pair{c.Local, c.Remote, c.TOS})
		}
	}
	for _, q := range []struct {
		name     string
		table    rdsinfo.Table
		messages []rdsinfo.Message
	}{
		{"send", rdsinfo.SendQueue, snapshot.SendQueue},
		{"retransmit", rdsinfo.RetransmitQueue, snapshot.RetransmitQueue},
		{"receive", rdsinfo.ReceiveQueue, snapshot.ReceiveQueue},
	} {
		if snapshot.Errors[q.table] == nil {
			s.queue(q.name, q.messages, known)
		}
	}
}

func (s *series) queue(name string, messages []rdsinfo.Message, known []pair) {
	type depth struct{ messages, bytes float64 }
	depths := make(map[pair]*depth, len(known))
	attributed := true
	var last pair
	var d *depth
	for i := range messages {
		m := &messages[i]
		// The kernel lists one connection's or socket's messages together, so most need no look-up.
		if k := (pair{m.Local, m.Remote, m.TOS}); d == nil || k != last {
			if last, d = k, depths[k]; d == nil {
				d = new(depth)
				depths[k] = d
			}
			attributed = attributed && m.Remote.IsValid() && m.TOS.Valid
		}
		d.messages++
		d.bytes += float64(m.Bytes)
	}
	// A message without addresses could be any connection's, and then no queue is known to be empty.
	if attributed {
		empty := new(depth)
		for _, k := range known {
			if depths[k] == nil {
				depths[k] = empty
			}
		}
	}
	for k, d := range depths {
		labels := k.labels(name)
		s.gauge(queueMessagesDesc, d.messages, labels...)
		s.gauge(queueBytesDesc, d.bytes, labels...)
	}
}
