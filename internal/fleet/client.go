package fleet

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"time"

	promconfig "github.com/prometheus/common/config"
	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/internal/allow"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	dialTimeout  = 2 * time.Second
	fetchTimeout = 5 * time.Second
	// largestReport and mostValues bound one before and after it is decoded. A usual one has 15 KB.
	largestReport, mostValues = 4 << 20, 300_000
)

// HostState says whether a host gives its report.
type HostState string

// The states.
const (
	Reporting   HostState = "reporting"
	Waiting     HostState = "waiting"       // it has not been asked yet
	Unreachable HostState = "unreachable"   // it has no address, is off, has no daemon, or is too slow
	Refused     HostState = "refused"       // by allow, by TLS or by a password
	TooOld      HostState = "first_release" // which has no report
	Invalid     HostState = "invalid"       // its answer is no report
	Duplicate   HostState = "duplicate"     // another entry of the list is the same host
)

// HostStates lists them all.
func HostStates() []HostState {
	return []HostState{Reporting, Waiting, Unreachable, Refused, TooOld, Invalid, Duplicate}
}

// miss is why a host has given no report. Its text quotes nothing that the host has sent.
type miss struct {
	state HostState
	text  string
}

// client calls daemons.
type client struct {
	http   *http.Client
	scheme string
}

type addressesKey struct{}

func newClient(cfg promconfig.HTTPClientConfig, useTLS bool) (*client, error) {
	cfg.FollowRedirects, cfg.EnableHTTP2 = false, false
	calls, err := promconfig.NewClientFromConfig(cfg, "fleet", promconfig.WithDialContextFunc(dial), promconfig.WithIdleConnTimeout(time.Minute))
	if useTLS {
		return &client{calls, "https"}, err
	}
	return &client{calls, "http"}, err
}

// dial connects only to the addresses that allow has let through.
func dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	to, isDaemon := ctx.Value(addressesKey{}).(allow.Destination)
	if !isDaemon { // an OAuth 2 token endpoint, which the configuration names
		return dialer.DialContext(ctx, network, address)
	}
	for _, addr := range to.Addrs {
		if conn, err = dialer.DialContext(ctx, network, netip.AddrPortFrom(addr, to.Target.Port).String()); err == nil {
			break
		}
	}
	return conn, err
}

func (c *client) url(target spec.Target, path string) *url.URL {
	return &url.URL{Scheme: c.scheme, Host: net.JoinHostPort(target.Host, strconv.Itoa(int(target.Port))), Path: path}
}

// fetch reads a daemon's report into body.
func (c *client) fetch(ctx context.Context, to allow.Destination, query url.Values, keepAlive bool, body *bytes.Buffer) *miss {
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, addressesKey{}, to), fetchTimeout)
	defer cancel()
	address := c.url(to.Target, "/api/v1/flows")
	address.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return &miss{Invalid, "Its name cannot be put in a URL."}
	}
	request.Close = !keepAlive
	response, err := c.http.Do(request)
	if err != nil {
		return explain(err)
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
	case http.StatusNotFound:
		return &miss{TooOld, "It runs the first release, or is another service. Its peers still report on its ports."}
	case http.StatusUnauthorized, http.StatusForbidden:
		return &miss{Refused, "It asks for credentials. Set them under http_client."}
	default:
		return &miss{Invalid, fmt.Sprintf("It answers with status %d. Check the port, and that both ends use TLS or neither.", response.StatusCode)}
	}
	if _, err := body.ReadFrom(io.LimitReader(response.Body, largestReport+1)); err != nil {
		return explain(err)
	}
	return nil
}

func explain(err error) *miss {
	op, _ := errors.AsType[*net.OpError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, unix.ECONNREFUSED):
		return &miss{Unreachable, "It refuses connections. Start fabric_exporter there."}
	case errors.Is(err, unix.EMFILE):
		return &miss{Unreachable, "This process has too many open files to call it. Raise its limit."}
	case op != nil && op.Op == "dial":
		return &miss{Unreachable, "Nothing reaches it. It is off, or a route or firewall is in the way."}
	case errors.Is(err, context.DeadlineExceeded):
		return &miss{Unreachable, fmt.Sprintf("It did not answer within %s.", fetchTimeout)}
	case untrusted:
		return &miss{Refused, "Its certificate is not trusted, has expired, or is for another name. Check http_client.tls_config."}
	case op != nil && op.Op == "remote error":
		return &miss{Refused, "It ended the TLS handshake. Check --client.cert-file."}
	}
	return &miss{Invalid, "The connection broke. Check the port, the client certificate, and that both ends use TLS or neither."}
}

func decode(body []byte) (*paths.Report, *miss) {
	var r paths.Report
	if len(body) > largestReport || bytes.Count(body, []byte(",")) > mostValues {
		return nil, &miss{Invalid, "Its report is too large."}
	}
	if json.Unmarshal(body, &r) != nil || r.Verdicts.Time.IsZero() {
		return nil, &miss{Invalid, "Its answer is not the JSON that this release expects."}
	}
	return &r, nil
}
