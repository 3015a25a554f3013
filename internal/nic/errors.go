package nic

// Errors is an Ethernet port's errors, free of its driver's spelling. A count is nil where the driver does not keep it.
type Errors struct {
	CRC, Symbol, CorrectedBits *float64
}

// ErrorsIn picks them out of all of a NIC's statistics.
func ErrorsIn(stats map[string]uint64) Errors {
	first := func(names ...string) *float64 {
		for _, name := range names {
			if value, found := stats[name]; found {
				return new(float64(value))
			}
		}
		return nil
	}
	return Errors{
		CRC: first(
			"rx_crc_errors_phy",      // mlx5_core
			"rx_fcs_err_frames",      // bnxt_en
			"rx_crc_errors.nic",      // ice
			"port.rx_crc_errors",     // i40e
			"mac_rx_fcs_err_pkt_num", // hns3
			"frames_rx_bad_fcs",      // ionic
			"rx_crc_errors",          // mlx4_en
		),
		Symbol: first(
			"rx_pcs_symbol_err_phy", // mlx5_core: those that FEC did not correct
			"rx_symbol_err_phy",     // mlx5_core: frames that had one
			"rx_pcs_symbol_err",     // bnxt_en
			"illegal_bytes.nic",     // ice
			"port.illegal_bytes",    // i40e
		),
		CorrectedBits: first("rx_corrected_bits_phy", "rx_corrected_bits"), // mlx5_core, bnxt_en
	}
}
