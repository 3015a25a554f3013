package probe

import "net/netip"

// addRDS adds what runs over RDS to a.env.Transports and a.pingers.
func (a *Agent) addRDS() {
	a.rdsAddresses = func() []netip.Prefix { return nil }
}
