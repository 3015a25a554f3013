package host

import (
	"strings"

	"github.com/fabric-exporter/fabric_exporter/internal/sysfs"
)

// Meaning is a counter that has one name for every vendor. Its sources are
// alternatives, best first, and never added. A port's files decide which one
// applies, because the names of devices and drivers tell nothing reliable.
//
// Newer releases of bnxt_re, both the kernel's and Broadcom's, use mlx5's names for most
// transport and congestion counters, and so match the sources that are marked mlx5.
// ionic's names come from its firmware, and are not in the driver's source.
type Meaning struct {
	Name, Help string
	sources    []source
}

// source is a sum of files that count different events.
type source struct {
	folder sysfs.Folder
	names  []string
	scale  float64
}

type file struct {
	folder sysfs.Folder
	name   string
}

func means(name, help string, sources ...source) *Meaning {
	return &Meaning{name, help, sources}
}

// std is a counter of the InfiniBand specification, as mlx5, mlx4 and hfi1 have them.
func std(name string) source    { return source{sysfs.Standard, []string{name}, 1} }
func ext(name string) source    { return source{sysfs.Extended, []string{name}, 1} }
func hw(names ...string) source { return source{sysfs.Hardware, names, 1} }

// words marks a count of 4-byte words, whatever the width of the link.
func words(s source) source { return source{s.folder, s.names, 4} }

// IsGauge reports whether a file holds a level or a setting, and so can fall.
func IsGauge(c sysfs.Counter) bool {
	// lifespan is how long the kernel caches the folder. The others are bnxt_re's.
	return c.Folder == sysfs.Hardware && (c.Name == "lifespan" || c.Name == "db_fifo_register" ||
		strings.HasPrefix(c.Name, "active_") || strings.HasPrefix(c.Name, "watermark_"))
}

var (
	transmitBytes = means("transmit_bytes", "Bytes transmitted.",
		words(std("port_xmit_data")), words(ext("port_xmit_data_64")),
		hw("tx_bytes"),                                   // bnxt_re, efa
		hw("ip4OutOctets", "ip6OutOctets"),               // irdma
		hw("tx_rdma_ucast_bytes", "tx_rdma_mcast_bytes"), // ionic
		hw("tx_bytes_cnt"), hw("hw_tx_bytes_cnt"),        // erdma: the kernel's, and Alibaba's
		hw("sent_bytes"), // rxe, where it has them: 6.12 does not
	)
	receiveBytes = means("receive_bytes", "Bytes received.",
		words(std("port_rcv_data")), words(ext("port_rcv_data_64")),
		hw("rx_bytes"),                                   // bnxt_re, efa
		hw("ip4InOctets", "ip6InOctets"),                 // irdma
		hw("rx_rdma_ucast_bytes", "rx_rdma_mcast_bytes"), // ionic
		hw("rx_bytes_cnt"), hw("hw_rx_bytes_cnt"),        // erdma: the kernel's, and Alibaba's
		hw("rcvd_bytes"), // rxe
	)
	receivePackets = means("receive_packets", "Packets received.",
		std("port_rcv_packets"), ext("port_rcv_packets_64"),
		hw("rx_pkts"),                                  // bnxt_re, efa
		hw("ip4InPkts", "ip6InPkts"),                   // irdma
		hw("rx_rdma_ucast_pkts", "rx_rdma_mcast_pkts"), // ionic
		hw("rx_packets_cnt"), hw("hw_rx_packets_cnt"),  // erdma
		hw("rx_pkt"),    // hns
		hw("rcvd_pkts"), // rxe
	)
	linkDowns = means("link_downs", "Times that the link went down.",
		std("link_downed"),
		hw("link_downed"), // rxe
	)
	physicalErrors = means("physical_errors", "Symbol errors on the link's lanes.", std("symbol_error"))
	receiveErrors  = means("receive_errors", "Packets received with an error.",
		hw("rx_roce_errors"), // bnxt_re, whose port_rcv_errors is only the low 16 bits of this
		std("port_rcv_errors"),
		hw("rx_err_pkt"),    // hns
		hw("rx_roce_drops"), // bnxt_re, before it became rx_roce_errors
		hw("CRC errors"),    // irdma, third generation
	)
	linkRecoveries   = means("link_recoveries", "Times that the link retrained and stayed up.", std("link_error_recovery"))
	transmitDiscards = means("transmit_discards", "Outgoing packets that were dropped.",
		hw("tx_roce_discards"), // bnxt_re, whose port_xmit_discards is only the low 16 bits of this
		std("port_xmit_discards"),
		hw("tx_disable_drop_cnt", "tx_bps_limit_drop_cnt", "tx_pps_limit_drop_cnt"), // erdma
		hw("hw_disable_drop_cnt", "hw_bps_limit_drop_cnt", "hw_pps_limit_drop_cnt"), // Alibaba's erdma
	)
	retransmissions = means("retransmissions", "Retransmissions after a timeout or a sequence error. Some drivers count events, and others packets.",
		hw("local_ack_timeout_err", "roce_adp_retrans", "packet_seq_err", "implied_nak_seq_err"), // mlx5
		hw("to_retransmits", "seq_err_naks_rcvd", "missing_resp"),                                // bnxt_re
		// Each of these already covers every cause.
		hw("tcpRetransSegs"), hw("RetransSegs"), // irdma, before and after a renaming
		hw("RcResend"),            // hfi1
		hw("tx_rdma_retx_pkts"),   // ionic
		hw("retrans_pkts"),        // efa
		hw("completer_retry_err"), // rxe
	)
	receiveDiscards = means("receive_discards", "Incoming packets that were dropped.",
		std("port_rcv_discards"),
		hw("rx_roce_discards"),               // bnxt_re
		hw("ip4InDiscards", "ip6InDiscards"), // irdma
		hw("rx_drops"),                       // efa
		hw("rx_rdma_mtu_discard_pkts"),       // ionic, which counts no other cause here
		hw("rx_disable_drop_cnt", "rx_bps_limit_drop_cnt", "rx_pps_limit_drop_cnt"),          // erdma
		hw("hw_rx_disable_drop_cnt", "hw_rx_bps_limit_drop_cnt", "hw_rx_pps_limit_drop_cnt"), // Alibaba's erdma
	)
)

// Meanings lists them all. It must not be changed.
var Meanings = []*Meaning{
	transmitBytes,
	receiveBytes,
	means("transmit_packets", "Packets transmitted.",
		std("port_xmit_packets"), ext("port_xmit_packets_64"),
		hw("tx_pkts"),                                  // bnxt_re, efa
		hw("ip4OutPkts", "ip6OutPkts"),                 // irdma
		hw("tx_rdma_ucast_pkts", "tx_rdma_mcast_pkts"), // ionic
		hw("tx_packets_cnt"), hw("hw_tx_packets_cnt"),  // erdma
		hw("tx_pkt"),    // hns
		hw("sent_pkts"), // rxe
	),
	receivePackets,

	// One bad symbol can also spoil a packet and start a recovery, so these three stay apart.
	physicalErrors,
	receiveErrors,
	linkRecoveries,
	linkDowns,

	transmitDiscards,
	receiveDiscards,

	retransmissions,
	means("ack_timeouts", "Times that an acknowledgement did not come in time.",
		hw("local_ack_timeout_err"),  // mlx5
		hw("to_retransmits"),         // bnxt_re
		hw("RcTimeOut"),              // hfi1
		hw("RTO"),                    // irdma, third generation
		hw("tx_rdma_ack_timeout"),    // ionic
		hw("retrans_timeout_events"), // efa
	),
	means("retries_exhausted", "Times that a queue pair gave up retransmitting.",
		hw("req_transport_retries_exceeded"), // mlx5
		hw("sq_num_tree"),                    // mlx4
		hw("max_retry_exceeded"),             // bnxt_re
		hw("req_tx_retry_excd_err"),          // ionic
		hw("retry_exceeded_err"),             // rxe
	),
	means("sequence_errors", "Sequence-error NAKs received: a peer missed a packet from this port.",
		hw("packet_seq_err"),     // mlx5
		hw("sq_num_oos"),         // mlx4
		hw("seq_err_naks_rcvd"),  // bnxt_re
		hw("SeqNak"),             // hfi1
		hw("req_rx_pkt_seq_err"), // ionic
		hw("rcvd_seq_err"),       // rxe
	),
	means("out_of_sequence_requests", "Requests received out of order: this port missed a packet from a peer.",
		hw("out_of_sequence"),           // mlx5
		hw("rq_num_oos"),                // mlx4
		hw("oos_drop_count"),            // bnxt_re
		hw("RcSeqNak"),                  // hfi1
		hw("Rcvd Out of order packets"), // irdma, third generation
		hw("resp_rx_outouf_seq"),        // ionic, spelled so
		hw("out_of_seq_request"),        // rxe
	),
	means("duplicate_requests", "Requests received more than once.",
		hw("duplicate_request"),   // mlx5, rxe
		hw("dup_req"),             // bnxt_re
		hw("RcDupRew"),            // hfi1, spelled so
		hw("resp_rx_dup_request"), // ionic
	),

	means("rnr_naks_received", "Receiver-not-ready NAKs received: a peer had no receive posted.",
		hw("rnr_nak_retry_err"),    // mlx5
		hw("sq_num_rnr"),           // mlx4
		hw("rnr_naks_rcvd"),        // bnxt_re
		hw("RnrNak"),               // hfi1
		hw("RNR received"),         // irdma, third generation
		hw("req_rx_rnr_retry_err"), // ionic
		hw("rcvd_rnr_err"),         // rxe
	),
	means("receiver_not_ready", "Messages that arrived while no receive was posted here.",
		hw("out_of_buffer"),     // mlx5
		hw("rq_num_rnr"),        // mlx4
		hw("rx_out_of_buffer"),  // bnxt_re
		hw("RNR sent"),          // irdma, third generation
		hw("resp_rx_outof_buf"), // ionic
		hw("send_rnr_err"),      // rxe
	),
	means("rnr_retries_exhausted", "Times that a queue pair gave up on a receiver that was not ready.",
		hw("req_rnr_retries_exceeded"), // mlx5
		hw("sq_num_rree"),              // mlx4
		hw("retry_rnr_exceeded_err"),   // rxe
	),
	means("remote_access_errors", "Requests that a peer refused for a wrong key or range.",
		hw("req_remote_access_errors"), // mlx5
		hw("sq_num_rae"),               // mlx4
		hw("remote_access_err"),        // bnxt_re
		hw("req_rx_rmt_acc_err"),       // ionic
	),

	means("ecn_marked_packets", "Packets received with an ECN congestion mark.",
		hw("np_ecn_marked_roce_packets"), // mlx5
		hw("rx_ecn_marked_pkts"),         // bnxt_re
		hw("RxECNMrkd"),                  // irdma
		hw("rx_rdma_ecn_pkts"),           // ionic
	),
	means("cnps_sent", "Congestion notification packets sent.",
		hw("np_cnp_sent"),      // mlx5
		hw("tx_cnp_pkts"),      // bnxt_re
		hw("np_cnp_pkts"),      // bnxt_re in newer kernels
		hw("cnpSent"),          // irdma
		hw("tx_rdma_cnp_pkts"), // ionic
		hw("tx_cnp_pkt"),       // hns
	),
	means("cnps_received", "Congestion notification packets received, whether acted on or ignored.",
		hw("rp_cnp_handled", "rp_cnp_ignored"), // mlx5
		hw("rx_cnp_pkts"),                      // bnxt_re
		hw("cnpHandled", "cnpIgnored"),         // irdma
		hw("rx_rdma_cnp_pkts"),                 // ionic
		hw("rx_cnp_pkt"),                       // hns
	),
}
