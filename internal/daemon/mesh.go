package daemon

import (
	"errors"
	"net"
	"net/netip"

	toolkit "github.com/prometheus/exporter-toolkit/web"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/mesh/discovery"
)

// listenAddresses reads --web.listen-address, by which the mesh knows this host in a list. One that
// is no TCP address is left to the server, to take or refuse. With systemd's sockets the flag means nothing.
func listenAddresses(flags *toolkit.FlagConfig) (addresses []netip.AddrPort) {
	if flags.WebSystemdSocket != nil && *flags.WebSystemdSocket {
		return nil
	}
	for _, flag := range *flags.WebListenAddresses {
		if addr, err := net.ResolveTCPAddr("tcp", flag); err == nil {
			addresses = append(addresses, addr.AddrPort())
		}
	}
	return addresses
}

// listensOn tells the mesh of a socket that is being served.
func (d *daemon) listensOn(address net.Addr) {
	if tcp, ok := address.(*net.TCPAddr); ok {
		d.mesh.Listening(tcp.AddrPort())
	}
}

// peers gives /sd the whole list, this host included.
func (d *daemon) peers() ([]discovery.Peer, error) {
	listing := d.mesh.Peers()
	if !allTried(d.config.Load().Peers, listing.Sources) {
		return nil, errors.New("the sources of peers are still being read")
	}
	return listing.Peers, nil
}

// allTried reports whether each source of hosts has answered or failed once.
func allTried(peers config.Peers, tried []discovery.Health) bool {
	count := map[discovery.Kind]int{}
	for _, source := range tried {
		count[source.Kind]++
	}
	return count[discovery.Files] >= len(peers.Files) && count[discovery.DNS] >= len(peers.DNS) && count[discovery.HTTP] >= len(peers.HTTP)
}
