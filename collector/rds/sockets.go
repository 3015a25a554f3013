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
	s.gauge(socketsDesc, bound, labelsFor(socketsDesc, "bound"))
	s.gauge(socketsDesc, float64(len(rows))-bound, labelsFor(socketsDesc, "unbound"))
	s.gauge(sendBufferDesc, send, nil)
	s.gauge(receiveBufferDesc, receive, nil)
	if reportsCongestion {
		s.gauge(congestedDesc, congested, nil)
	}
}

func (s *series) tcpSockets(rows []rdsinfo.TCPSocket) {
	type row = rdsinfo.TCPSocket
	for k, same := range groupBy(rows, func(t *row) pair { return pair{local: t.Local, remote: t.Remote} }) {
		labels := labelsFor(tcpSocketsDesc, address(k.local), address(k.remote))
		s.gauge(tcpSocketsDesc, float64(len(same)), labels)
		s.gauge(tcpRemainingDesc, sum(same, func(t *row) uint64 { return t.DataRemaining }), labels)
		// Until a socket has seen its first acknowledgement, there is nothing to measure from.
		unacknowledged, known := 0.0, true
		for _, t := range same {
			known = known && (t.LastSeenUna != 0 || t.LastExpectedUna == 0)
			unacknowledged += float64(max(int32(t.LastExpectedUna-t.LastSeenUna), 0))
		}
		if known {
			s.gauge(tcpUnackedDesc, unacknowledged, labels)
		}
	}
}
