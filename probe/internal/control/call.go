package control

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"math"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"net/url"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/internal/allow"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/admit"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Peer is one exporter that may be called. After its first answer, calls keep to the address that
// gave it. It is not safe for concurrent use.
type Peer struct {
	allow.Destination
	// Local and Remote are the addresses of the connection that last answered.
	Local, Remote netip.Addr

	client *Client
	// atEnd has a function called once the work for which the peer was resolved has ended.
	atEnd func(func())
}

// Resolve looks a target up and holds it against allow. What [Get] returns counts as in use until ctx ends.
func (c *Client) Resolve(ctx context.Context, target spec.Target) (*Peer, error) {
	if err := knownFailure(ctx); err != nil && isUnresolved(err) {
		return nil, err
	}
	d, err := c.allow.Resolve(ctx, target)
	if err != nil {
		return nil, err
	}
	return &Peer{Destination: d, client: c, atEnd: func(f func()) { context.AfterFunc(ctx, f) }}, nil
}

// None is the body of a call that has none.
type None struct{}

// Do makes one call. path follows [Prefix]. The error is, or wraps, a [*spec.Failure].
// Every call can be repeated safely, as happens when a kept-alive connection turns out to be closed.
func Do[Out, In any](ctx context.Context, p *Peer, method, path string, in In) (Out, error) {
	var out Out
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	release, err := p.call(ctx, method, path, body, func(reply []byte) error { return json.Unmarshal(reply, &out) })
	release()
	return out, err
}

// Get is [Do] for a reply that may be large, and that a probe keeps while it runs.
func Get[Out any](ctx context.Context, p *Peer, path string) (Out, error) {
	var out Out
	release, err := p.call(ctx, http.MethodGet, path, nil, func(reply []byte) error { return json.Unmarshal(reply, &out) })
	p.atEnd(release)
	return out, err
}

// call returns a release that frees the reply's room, and may be called after an error too.
func (p *Peer) call(ctx context.Context, method, path string, body []byte, decode func([]byte) error) (release func(), err error) {
	response, from, err := p.exchange(ctx, method, path, body)
	if err != nil {
		return func() {}, err
	}
	defer response.Body.Close()
	response.Header = nil // it may have to wait for room
	reply, release, err := p.client.replies.read(ctx, response.Body)
	switch {
	case errors.Is(err, errNoRoom):
		return func() {}, noRoom(p.Target)
	case err != nil:
		return func() {}, p.unreachable(err, true, true)
	case len(reply) > maxReply || bytes.Count(reply, []byte(",")) >= maxValues:
		return release, p.garbled()
	}
	p.Local, p.Remote, p.Addrs = from.local, from.remote, []netip.Addr{from.remote}
	switch {
	case response.StatusCode != http.StatusOK:
		return release, p.refusal(reply)
	case decode(reply) != nil:
		return release, p.garbled()
	}
	return release, nil
}

// ends are the addresses of a connection.
type ends struct{ local, remote netip.Addr }

// exchange returns an exporter's reply, whose body the caller closes.
func (p *Peer) exchange(ctx context.Context, method, path string, body []byte) (*http.Response, ends, error) {
	if err := knownFailure(ctx); err != nil {
		return nil, ends{}, err
	}
	settings := p.client.settings.Load()
	try := &attempt{client: p.client, addrs: p.Addrs, port: p.Target.Port}
	var local, remote netip.Addr
	allow := func(int64) {}
	ctx = httptrace.WithClientTrace(context.WithValue(ctx, attemptKey{}, try), &httptrace.ClientTrace{
		GotConn: func(info httptrace.GotConnInfo) {
			if metered, ok := info.Conn.LocalAddr().(meteredAddr); ok { // an OAuth 2 token endpoint's is not
				local, allow = addrOf(metered.Addr), metered.conn.allowance.Store
			}
			allow(maxReplyHeaders)
			remote = addrOf(info.Conn.RemoteAddr())
			if !slices.Contains(try.addrs, remote) {
				_ = info.Conn.Close() // kept alive to an address that the name has lost
			}
		},
	})
	address := url.URL{Scheme: settings.scheme, Host: net.JoinHostPort(p.Target.Host, strconv.Itoa(int(p.Target.Port))), Path: Prefix + path}
	request, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(body))
	if err != nil {
		return nil, ends{}, err
	}
	request.Close = p.client.open.Load() >= maxKeptAlive
	request.Header.Set(callerHeader, *p.client.names.Load())
	request.Header["Idempotency-Key"] = nil // lets net/http repeat it, and is not sent
	client := settings.anonymous
	if p.Listed || settings.verified {
		client = settings.withSecrets
	}
	response, err := client.Do(request)
	if err != nil {
		if remote.IsValid() && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			p.client.tethers.tie(netip.AddrPortFrom(remote, try.port))
		}
		err = p.unreachable(err, try.connected.Load(), remote.IsValid())
		if IsSilent(err) && (try.hostIsUp.Load() || p.client.tethers.hostIsUp(try.addrs, try.port)) {
			err = spec.Fail(spec.AgentUnreachable, spec.SidePeer, "%s is up, but its port %d accepts no connection.", p.Target.Host, p.Target.Port).
				WithFix("Look there for a frozen exporter, or for a firewall rule on that port.")
		}
		return nil, ends{}, err
	}
	allow(math.MaxInt64)
	p.client.tethers.untie(netip.AddrPortFrom(remote, try.port))
	if response.Header.Get(markHeader) == "" {
		response.Body.Close()
		return nil, ends{}, p.stranger(response.StatusCode, client == settings.withSecrets)
	}
	return response, ends{local, remote}, nil
}

func (p *Peer) refusal(reply []byte) error {
	var r refusal
	if json.Unmarshal(reply, &r) != nil || r.Failure == nil {
		return p.garbled()
	}
	failure := FromPeer(r.Failure, p.Target)
	if failure.Reason == spec.Busy {
		return &admit.Wait{Failure: failure, For: max(0, r.Wait)}
	}
	return failure
}

func (p *Peer) garbled() error {
	return spec.Fail(spec.Version, spec.SidePeer, "The reply of %s is not the JSON that this release expects, or is over %s or %d values.", p.Target,
		spec.Size(maxReply), maxValues).
		WithFix("Run the same release at both ends.")
}

func (p *Peer) stranger(status int, sentSecrets bool) error {
	switch {
	case status != http.StatusUnauthorized:
		return spec.Fail(spec.AgentUnreachable, spec.SidePeer, "The server at %s does not answer probes.", p.Target).
			WithFix("Check the port, that the exporter runs without --no-responder, and that both ends use TLS or neither.")
	case sentSecrets:
		return spec.Fail(spec.Denied, spec.SidePeer, "%s asks for credentials.", p.Target).
			WithFix("Set or correct them under http_client.")
	}
	return spec.Fail(spec.Denied, spec.SidePeer,
		"%s asks for credentials. The credentials in http_client are sent only to listed peers, or over verified TLS. Add it to \"peers\".", p.Target)
}

// unreachable explains a call that got no reply. It never quotes err, which can hold another service's bytes.
func (p *Peer) unreachable(err error, connected, sent bool) error {
	fail := func(format string, args ...any) *spec.Failure {
		return spec.Fail(spec.AgentUnreachable, spec.SidePeer, format, args...)
	}
	certificate, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	op, _ := errors.AsType[*net.OpError](err)
	timeout, _ := errors.AsType[net.Error](err)
	dialling := op != nil && op.Op == "dial"
	expired := errors.Is(err, context.Canceled) || (timeout != nil && timeout.Timeout())
	switch {
	case errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE):
		return unix.EMFILE
	case errors.Is(err, unix.ECONNREFUSED):
		return Refused{fail("%s refuses connections on port %d.", p.Target.Host, p.Target.Port).
			WithFix("Start fabric_exporter there.")}
	case untrusted && len(certificate.UnverifiedCertificates) > 0:
		return fail("The certificate of %s %s.", p.Target, flaw(certificate.Err))
	case op != nil && op.Op == "remote error":
		return spec.Fail(spec.Denied, spec.SidePeer, "%s ended the TLS handshake.", p.Target).
			WithFix("Check the client certificate in http_client.tls_config.")
	case dialling || (expired && !connected && !sent):
		return Silent{fail("Nothing reaches port %d of %s.", p.Target.Port, p.Target.Host).WithFix("The host is off, or a route or firewall is in the way.")}
	case expired:
		return fail("%s did not reply in time. Its exporter is stopped or overloaded, or the host has just gone.", p.Target)
	case !connected && !sent:
		return spec.Fail(spec.Resources, spec.SideLocal, "The call to %s could not be prepared.", p.Target).
			WithFix("Check that the files named under http_client can be read.")
	}
	return fail("The connection to %s broke, or does not speak the exporter's protocol.", p.Target).
		WithFix("Check the port, and that both ends use TLS or neither.")
}

// flaw says what is wrong with a certificate, and quotes nothing from it.
func flaw(err error) string {
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return "is for another name. Add the name that is dialled to it, or set server_name in http_client.tls_config"
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return "has expired, or is not valid yet. Renew it, or check the clocks"
	}
	return "is not trusted. Check ca_file in http_client.tls_config"
}
