package ports

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fabric-exporter/fabric_exporter/internal/host"
)

// The values are spelled out here so that -update cannot accept a wrong mapping. A meaning that is not listed must be absent.
func TestCommonMeaningsByDriver(t *testing.T) {
	erdma := map[string]float64{
		"transmit_bytes": 1, "receive_bytes": 2, "transmit_packets": 3, "receive_packets": 4,
		"transmit_discards": 125, "receive_discards": 456,
	}
	s := scrape(t, New(quiet, Options{Sysfs: vendors(t).Root})).succeeded()
	for device, want := range map[string]map[string]float64{
		"bnxt_re_old": {"receive_errors": 1, "receive_discards": 2},
		"bnxt_re_new": {
			"transmit_bytes": 4000, "receive_bytes": 8000, "receive_errors": 65537, "transmit_discards": 65538, "receive_discards": 10,
			"retransmissions": 123, "ack_timeouts": 100, "sequence_errors": 20, "retries_exhausted": 11,
			"out_of_sequence_requests": 12, "duplicate_requests": 13, "rnr_naks_received": 14, "receiver_not_ready": 15,
			"remote_access_errors": 16, "ecn_marked_packets": 17, "cnps_sent": 18, "cnps_received": 19,
		},
		"irdma_gen3": {
			"retransmissions": 1, "ack_timeouts": 2, "receiver_not_ready": 3, "rnr_naks_received": 4,
			"out_of_sequence_requests": 5, "receive_errors": 6,
		},
		"ionic": {
			"transmit_bytes": 1001, "receive_bytes": 2002, "transmit_packets": 303, "receive_packets": 404, "receive_discards": 5,
			"retransmissions": 60, "ack_timeouts": 7, "retries_exhausted": 8, "sequence_errors": 9,
			"out_of_sequence_requests": 10, "duplicate_requests": 11, "rnr_naks_received": 12, "receiver_not_ready": 13,
			"remote_access_errors": 14, "ecn_marked_packets": 15, "cnps_sent": 16, "cnps_received": 17,
		},
		"erdma":        erdma,
		"erdma_vendor": erdma,
	} {
		t.Run(device, func(t *testing.T) {
			got := map[string]float64{}
			for _, m := range host.Meanings {
				if value, ok := s.values[series(m.Name+"_total", device)]; ok {
					got[m.Name] = value
				}
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
