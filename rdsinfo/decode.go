package rdsinfo

// Each decoder reads its fields in the order of include/uapi/linux/rds.h.

func decodeCounter(c cursor) (r Counter) {
	r.Name = c.text(32)
	r.Value = c.u64().Value
	return r
}

func decodeConnection(c cursor) (r Connection) {
	r.NextTX, r.NextRX = c.u64().Value, c.u64().Value
	r.Local, r.Remote = c.addr(), c.addr()
	r.Transport = c.text(16)
	r.State = c.state()
	r.TOS = c.u8()
	return r
}

func decodeMessage(c cursor) (r Message) {
	r.Sequence, r.Bytes = c.u64().Value, c.u32().Value
	r.Local, r.Remote = c.addr(), c.addr()
	r.LocalPort, r.RemotePort = c.port(), c.port()
	c.take(1) // flags, which the kernel leaves at 0
	r.TOS = c.u8()
	return r
}

func decodeSocket(c cursor) (r Socket) {
	r.SendBuffer = c.u32().Value
	r.Bound, r.Connected = c.addr(), c.addr()
	r.BoundPort, r.ConnectedPort = c.port(), c.port()
	r.ReceiveBuffer = c.u32().Value
	r.Inode = c.u64()
	r.PID = c.i32()
	congestion := c.i32() // both 0 and -1 stand for none
	r.Congested = Optional[bool]{congestion.Value > 0, congestion.Valid}
	return r
}

func decodeTCPSocket(c cursor) (r TCPSocket) {
	r.Local, r.LocalPort = c.addr(), c.port()
	r.Remote, r.RemotePort = c.addr(), c.port()
	r.HeaderRemaining, r.DataRemaining = c.u64().Value, c.u64().Value
	r.LastSentNext, r.LastExpectedUna, r.LastSeenUna = c.u32().Value, c.u32().Value, c.u32().Value
	r.TOS = c.u8()
	return r
}

// This is the one record that is not packed.
func decodeRDMAConnection(c cursor) (r RDMAConnection) {
	r.Local, r.Remote = c.addr(), c.addr()
	r.LocalGID, r.RemoteGID = c.gid(), c.gid()
	r.MaxSendWR, r.MaxReceiveWR, r.MaxSendSGE = c.u32().Value, c.u32().Value, c.u32().Value
	r.MaxMRs, r.MRPages = c.u32().Value, c.u32().Value
	r.TOS, r.ServiceLevel = c.u8(), c.u8()
	c.take(2)
	r.CacheAllocs = c.u32()

	r.FragmentBytes = c.u32()
	r.PostCredits, r.SendCredits = c.u16(), c.u16()
	r.QP = c.i32()
	r.ReceiveAllocs, r.ReceiveFrees = c.u32(), c.u32()
	r.RemoteQP = c.i32()
	r.SendAllocs, r.SendFrees = c.u32(), c.u32()
	c.take(4)
	r.SentBytes, r.ReceivedBytes = c.u64(), c.u64()
	r.ReadBytes, r.WrittenBytes = c.u64(), c.u64()
	r.TXPollTime, r.RXPollTime = c.u64(), c.u64()
	r.TXPolls, r.RXPolls = c.u64(), c.u64()
	r.SendVector, r.ReceiveVector = c.i32(), c.i32()
	return r
}

func decodePaths(c cursor) (r ConnectionPaths) {
	const slots, slotBytes = 8, 37
	c.wide = true // under both options
	r.Local, r.Remote = c.addr(), c.addr()
	r.Transport = c.text(16)
	r.TOS = c.u8().Value
	// The count can be 0 while the first slot is valid. Slots past it hold leftovers.
	count := min(max(int(c.u8().Value), 1), slots, len(c.rest)/slotBytes)
	r.Paths = make([]Path, count)
	for i := range r.Paths {
		p := &r.Paths[i]
		p.LastAttempt, p.LastConnect, p.LastReset = c.seconds(), c.seconds(), c.seconds()
		p.DisconnectReason, p.ConnectAttempts, p.Index = c.u32().Value, c.u32().Value, c.u32().Value
		p.State = c.state()
	}
	return r
}
