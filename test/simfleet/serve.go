package simfleet

import (
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/netip"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
)

// Daemons answers for each host of a simulated fleet, on a loopback address of its own.
type Daemons struct {
	// Addresses is indexed by host.
	Addresses []string
	server    *http.Server
}

// Serve starts them. edit may be nil. It may change a report before it is sent, or return false to give status 500.
func (r *Routed) Serve(edit func(host int, report *paths.Report) bool) (*Daemons, error) {
	return Serve(r.Hosts, func(host int, w http.ResponseWriter, request *http.Request) {
		report := r.Report(host, request.URL.Query().Get("stamp"))
		if edit != nil && !edit(host, &report) {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		_ = json.NewEncoder(w).Encode(report) // an error means that the client has gone
	})
}

// Serve starts so many daemons, which all answer through one function.
func Serve(count int, answer func(host int, w http.ResponseWriter, request *http.Request)) (*Daemons, error) {
	d, hosts := &Daemons{}, map[string]int{}
	d.server = &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) { answer(hosts[request.Host], w, request) })}
	var listeners []net.Listener
	for host := range count {
		l, err := net.Listen("tcp", netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 77, byte(host / 250), byte(1 + host%250)}), 0).String())
		if err != nil {
			for _, opened := range listeners {
				err = errors.Join(err, opened.Close())
			}
			return nil, err
		}
		listeners, hosts[l.Addr().String()], d.Addresses = append(listeners, l), host, append(d.Addresses, l.Addr().String())
	}
	for _, l := range listeners {
		go func() { _ = d.server.Serve(l) }() // it ends with Close
	}
	return d, nil
}

// Close stops them.
func (d *Daemons) Close() error { return d.server.Close() }
