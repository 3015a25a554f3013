package sysfstest

import (
	"fmt"
	"strings"
	"testing"
)

// ConnectX7Counters has the names of a port's counters, parted by spaces, for each of its two folders.
func ConnectX7Counters() map[string]string {
	return map[string]string{
		"counters": `VL15_dropped excessive_buffer_overrun_errors link_downed link_error_recovery local_link_integrity_errors
			multicast_rcv_packets multicast_xmit_packets port_rcv_constraint_errors port_rcv_data port_rcv_errors port_rcv_packets
			port_rcv_remote_physical_errors port_rcv_switch_relay_errors port_xmit_constraint_errors port_xmit_data port_xmit_discards
			port_xmit_packets port_xmit_wait symbol_error unicast_rcv_packets unicast_xmit_packets`,
		"hw_counters": `duplicate_request implied_nak_seq_err lifespan local_ack_timeout_err out_of_buffer out_of_sequence packet_seq_err
			req_cqe_error req_cqe_flush_error req_remote_access_errors req_remote_invalid_request resp_cqe_error resp_cqe_flush_error
			resp_local_length_error resp_remote_access_errors rnr_nak_retry_err roce_adp_retrans roce_adp_retrans_to roce_slow_restart
			roce_slow_restart_cnps roce_slow_restart_trans rx_atomic_requests rx_dct_connect rx_icrc_encapsulated rx_read_requests rx_write_requests`,
	}
}

// ConnectX7 returns a host with the files that mlx5 gives up to ten adapters, each with one InfiniBand port.
func ConnectX7(tb testing.TB, adapters int) Tree {
	tree := New(tb, "")
	for i := range adapters {
		tree.Add(fmt.Sprintf(`
			class/net/ib%[1]d/mtu = 4092
			[devices/0000:1%[1]d:00.0]
			driver -> ../mlx5_core
			numa_node = 0
			current_link_speed = 32.0 GT/s PCIe
			max_link_speed = 32.0 GT/s PCIe
			current_link_width = 16
			max_link_width = 16
			net/ib%[1]d/dev_port = 0
			[class/infiniband/mlx5_%[1]d]
			device -> ../../../devices/0000:1%[1]d:00.0
			fw_ver = 28.41.1000
			board_id = MT_0000000001
			hca_type = MT4129
			node_guid = 0000:0000:0000:000%[1]d
			ports/1/state = 4: ACTIVE
			ports/1/phys_state = 5: LinkUp
			ports/1/link_layer = InfiniBand
			ports/1/rate = 400 Gb/sec (4X NDR)`, i))
		for folder, names := range ConnectX7Counters() {
			for n, name := range strings.Fields(names) {
				tree.Write(fmt.Sprintf("class/infiniband/mlx5_%d/ports/1/%s/%s", i, folder, name), fmt.Sprintln(n*n*1234567))
			}
		}
	}
	return tree
}
