package spec

const (
	// stressHeader is the sequence number and kind that start each message of a stress test.
	stressHeader Size = 16
	// Each request in flight holds kernel memory and, with a transfer, a region from the pool that
	// all programs on the adapter share.
	maxStressRequests = 1 << 16
	maxStressRegions  = 1024
)

// rdsConflict finds options of the rds transport that cannot hold together.
func (s Spec) rdsConflict() error {
	if s.Transport != RDSSocket {
		return nil
	}
	transfers := s.Test != SendLat && s.Test != SendBW && s.Test != Stress
	message := s.MessageSize(0)
	if s.Test == Stress {
		message = max(message, s.AckSize.Or(DefaultAckSize))
	}
	requests := s.Tasks.Or(1) * s.Tasks.Or(1) * s.Depth.Or(1)
	switch {
	case s.Source.Set && s.PeerAddress.Set && s.Source.Value.Unmap().Is4() != s.PeerAddress.Value.Unmap().Is4():
		return refuse("source", "it and peer_address must both be IPv4, or both IPv6")
	case !transfers && s.SocketBuffer.Set && s.SocketBuffer.Value < message:
		return refuse("socket_buffer", "RDS needs room for a whole message, which is %s here", message)
	case transfers && s.Verify.Value && Size(s.Depth.Value)*message > MiB:
		return refuse("depth", "with verify, the transfers in flight share one region of at most 1MiB, which holds %d of %s", MiB/message, message)
	case s.Test == Stress && s.MessageSize(0) < stressHeader:
		return refuse("size", "a request of a stress test takes at least %s", stressHeader)
	case requests > maxStressRequests:
		return refuse("depth", "tasks × tasks × depth is %d, and at most %d requests can be in flight", requests, maxStressRequests)
	case s.RDMASize.Value > 0 && requests > maxStressRegions:
		return refuse("depth", "tasks × tasks × depth is %d, and with rdma_size at most %d requests can be in flight", requests, maxStressRegions)
	case s.RDMACacheMRs.Value && s.RDMAUseOnce.Value:
		return refuse("rdma_use_once", "a region that rdma_cache_mrs keeps is used more than once")
	}
	return nil
}
