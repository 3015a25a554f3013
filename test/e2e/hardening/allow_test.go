package hardening_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/product"
)

// The namespace has no way out, and answers for all of these itself. Only the first subnet is on an interface.
const (
	own       = "192.0.2.1"
	neighbour = "192.0.2.7"
	allowed   = "198.51.100.7"
	foreign   = "203.0.113.7"
	linkLocal = "169.254.77.7"
	network   = `ip link set lo up
		ip addr add 192.0.2.1/24 dev lo
		ip addr add 169.254.77.1/24 dev lo
		ip route add local 198.51.100.0/24 dev lo
		ip route add local 203.0.113.0/24 dev lo
		mount --bind "$0" /etc/hosts`
	names = foreign + " both outside listed\n" + allowed + " both\n" + linkLocal + " near\n"
)

func isolated(t *testing.T) bool {
	product.Path(t) // building may need the network
	return rig.Isolated(t, network, file(t, names))
}

// service is no peer. It listens on every address, and notes which were called, and with what credentials.
type service struct {
	port  string
	mu    sync.Mutex
	calls []string
}

func newService(t *testing.T) *service {
	listener, err := net.Listen("tcp", ":0")
	must(t, err)
	s := &service{}
	_, s.port, _ = net.SplitHostPort(listener.Addr().String())
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		called, _, _ := net.SplitHostPort(fmt.Sprint(r.Context().Value(http.LocalAddrContextKey)))
		s.mu.Lock()
		defer s.mu.Unlock()
		s.calls = append(s.calls, strings.TrimSpace(called+" "+r.Header.Get("Authorization")))
		http.Redirect(w, r, "http://"+net.JoinHostPort(foreign, s.port)+"/private", http.StatusTemporaryRedirect)
	})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return s
}

func (s *service) take() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	calls := strings.Join(s.calls, ", ")
	s.calls = nil
	return calls
}

func TestAllowInANetworkOfItsOwn(t *testing.T) {
	if t.Parallel(); !isolated(t) {
		return
	}
	s := newService(t)
	proxy := "http://" + net.JoinHostPort(foreign, s.port)
	env := []string{"GODEBUG=netdns=go", "HTTP_PROXY=" + proxy, "http_proxy=" + proxy, "ALL_PROXY=" + proxy}
	const config = "allow: [198.51.100.0/24]\npeers: {static: [listed, near]}\nmodules: {idle: {}}\nhttp_client: {authorization: {credentials: hunter2}}\n"
	a, strict := rig.Serve(t, env, "a", ":0", config), rig.Serve(t, env, "strict", ":0", config+"allow_local_subnets: false")
	ports := map[*rig.Daemon]string{}
	for _, d := range []*rig.Daemon{a, strict} {
		_, ports[d], _ = net.SplitHostPort(d.Address)
		d.Address = "127.0.0.1:" + ports[d]
		rig.Eventually(t, func() (bool, string) {
			_, body, _ := rig.Fetch(d.URL("/sd"))
			return strings.Contains(body, "listed"), body
		})
	}

	for _, c := range []struct {
		from         *rig.Daemon
		host, called string
	}{
		{a, neighbour, neighbour}, {strict, neighbour, ""},
		{a, allowed, allowed}, {a, "::ffff:" + allowed, allowed}, {a, "both", allowed},
		{a, foreign, ""}, {a, "::ffff:" + foreign, ""}, {a, "outside", ""},
		{a, "listed", foreign + " Bearer hunter2"},
		{a, linkLocal, ""}, {a, "near", ""}, {a, "fe80::7%lo", ""}, {a, "0.0.0.0", ""}, {a, "::", ""},
	} {
		status, body, err := rig.Fetch(probeURL(c.from, net.JoinHostPort(c.host, s.port), "transport=tcp&debug=true"))
		must(t, err)
		rig.Equal(t, "whom a probe of "+c.host+" called", s.take(), c.called)
		if refused := c.called == ""; (status == http.StatusForbidden) != refused || strings.Contains(body, `"allow"`) != refused ||
			strings.Contains(body, "private") || strings.Contains(body, "hunter2") {
			t.Errorf("%s: status %d\n%s", c.host, status, body)
		}
	}

	for _, transport := range []string{"tcp", "ofi&provider=tcp"} {
		status, body, _ := rig.Fetch(probeURL(a, strict.Address, "timeout=60s&peer_address="+foreign+"&transport="+transport))
		rig.Equal(t, "the status for a peer_address outside allow, with "+body, status, http.StatusForbidden)
	}
	pass(t, a, net.JoinHostPort(own, ports[a]), "transport=tcp")

	for _, c := range []struct {
		to         *rig.Daemon
		from, name string
		status     int
	}{
		{a, neighbour, "", http.StatusOK}, {strict, neighbour, "", http.StatusForbidden}, {a, allowed, "", http.StatusOK},
		{a, foreign, "outside", http.StatusForbidden}, {a, foreign, "listed", http.StatusOK}, {a, "203.0.113.8", "listed", http.StatusForbidden},
		{a, linkLocal, "near", http.StatusForbidden},
	} {
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(c.from)}}
		client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, network, net.JoinHostPort(own, ports[c.to]))
		}}}
		request, err := http.NewRequest(http.MethodGet, c.to.URL("/peer/v1/host"), nil)
		must(t, err)
		request.Header = http.Header{"Fabric-Exporter-Caller": {c.name}, "X-Forwarded-For": {"127.0.0.1"}}
		response, err := client.Do(request)
		must(t, err)
		body, _ := io.ReadAll(response.Body)
		must(t, response.Body.Close())
		rig.Equal(t, fmt.Sprintf("the status for %s as %q, with %s", c.from, c.name, body), response.StatusCode, c.status)
	}
}
