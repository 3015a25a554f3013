package spec

import "strings"

// Values holds options as they are written, by their snake_case names.
type Values map[string]string

// aliases are other tools' names for a test, with the options that each stands for.
var aliases = func() map[string]Values {
	all := map[string]Values{
		"rds_stress":         {"test": "stress"},
		"rds_ping":           {"test": "ping", "transport": "rds"},
		"fi_msg_bw":          {"test": "send_bw", "transport": "ofi"},
		"fi_pingpong":        {"test": "send_lat", "transport": "ofi"},
		"rc_rdma_read_lat":   {"test": "read_lat", "transport": "rc"},
		"rc_rdma_read_bw":    {"test": "read_bw", "transport": "rc"},
		"rc_fetch_add_mr":    {"test": "atomic_bw", "atomic": "fetch_add"},
		"rc_compare_swap_mr": {"test": "atomic_bw", "atomic": "cmp_swap"},

		"ver_rc_fetch_add":    {"test": "atomic_bw", "atomic": "fetch_add", "verify": "true"},
		"ver_rc_compare_swap": {"test": "atomic_bw", "atomic": "cmp_swap", "verify": "true"},
	}
	for _, test := range perfTests {
		all["ib_"+string(test)] = Values{"test": string(test)}
	}
	for _, transport := range []string{"rc", "uc", "ud", "rds", "tcp"} {
		all[transport+"_lat"] = Values{"test": "send_lat", "transport": transport}
		all[transport+"_bw"] = Values{"test": "send_bw", "transport": transport}
	}
	for _, transport := range []string{"rc", "uc", "ud"} {
		all[transport+"_bi_bw"] = Values{"test": "send_bw", "transport": transport, "bidirectional": "true"}
	}
	for _, transport := range []string{"rc", "uc"} {
		all[transport+"_rdma_write_lat"] = Values{"test": "write_lat", "transport": transport}
		all[transport+"_rdma_write_poll_lat"] = Values{"test": "write_lat", "transport": transport}
		all[transport+"_rdma_write_bw"] = Values{"test": "write_bw", "transport": transport}
	}
	return all
}()

// leftOut holds, by the start of their names, other tools' tests and transports that have no
// counterpart here, with the reason.
var leftOut = map[string]string{
	"xrc":          "XRC saves QPs on large jobs, and crosses the same path as rc",
	"dc":           "DC belongs to one vendor, and crosses the same path as rc",
	"srd":          "SRD belongs to one vendor, whose adapters also speak ud",
	"raw_ethernet": "raw Ethernet needs privileges, and tests no RDMA path",
	"raweth":       "raw Ethernet needs privileges, and tests no RDMA path",
	"sdp":          "SDP is gone from current kernels",
	"sctp":         "SCTP tests no RDMA path, and tcp is the control",
	"udp":          "UDP tests no RDMA path, and tcp is the control",
}

func canonical(name string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "-", "_")
}

func whyLeftOut(name string) (string, bool) {
	name = canonical(name)
	for prefix, why := range leftOut {
		if name == prefix || strings.HasPrefix(name, prefix+"_") {
			return why, true
		}
	}
	return "", false
}
