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
	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/probe"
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

// Miss is why a host has given no answer. Its text quotes nothing that the host has sent.
type Miss struct {
	State HostState
	Text  string
}

// Credentials are the flags that change how daemons are called.
type Credentials struct {
	TLS bool
	// CertFile and KeyFile replace those of http_client, which are one daemon's own.
	CertFile, KeyFile string
}

// Over returns a copy of the daemons' configuration with these credentials.
func (c Credentials) Over(cfg *config.Config) (*config.Config, error) {
	own := *cfg
	own.TLS = cfg.TLS || c.TLS || c.CertFile != ""
	if tls := &own.HTTPClient.TLSConfig; c.CertFile != "" {
		tls.CertFile, tls.KeyFile, tls.Cert, tls.Key = c.CertFile, c.KeyFile, "", ""
	}
	if err := (probe.Client{Config: own.HTTPClient}).Validate(); err != nil {
		return nil, fmt.Errorf("%s: %w", cfg.File, err)
	}
	return &own, nil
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

// call is one request to a daemon. With a body it is a POST.
type call struct {
	to        allow.Destination
	path      string
	query     url.Values
	body      []byte
	timeout   time.Duration
	keepAlive bool
}

// fetch reads a daemon's answer into body.
func (c *client) fetch(ctx context.Context, asked call, body *bytes.Buffer) *Miss {
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, addressesKey{}, asked.to), asked.timeout)
	defer cancel()
	address, method := c.url(asked.to.Target, asked.path), http.MethodGet
	address.RawQuery = asked.query.Encode()
	if asked.body != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(asked.body))
	if err != nil {
		return &Miss{Invalid, "Its name cannot be put in a URL."}
	}
	request.Close = !asked.keepAlive
	response, err := c.http.Do(request)
	if err != nil {
		return explain(err, asked.timeout)
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
	case http.StatusNotFound:
		return &Miss{TooOld, "It runs the first release, or is another service. Its peers still report on its ports."}
	case http.StatusUnauthorized, http.StatusForbidden:
		return &Miss{Refused, "It asks for credentials. Set them under http_client."}
	default:
		return &Miss{Invalid, fmt.Sprintf("It answers with status %d. Check the port, and that both ends use TLS or neither.", response.StatusCode)}
	}
	if _, err := body.ReadFrom(io.LimitReader(response.Body, largestReport+1)); err != nil {
		return explain(err, asked.timeout)
	}
	return nil
}

func explain(err error, timeout time.Duration) *Miss {
	op, _ := errors.AsType[*net.OpError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, unix.ECONNREFUSED):
		return &Miss{Unreachable, "It refuses connections. Start fabric_exporter there."}
	case errors.Is(err, unix.EMFILE):
		return &Miss{Unreachable, "This process has too many open files to call it. Raise its limit."}
	case op != nil && op.Op == "dial":
		return &Miss{Unreachable, "Nothing reaches it. It is off, or a route or firewall is in the way."}
	case errors.Is(err, context.DeadlineExceeded):
		return &Miss{Unreachable, fmt.Sprintf("It did not answer within %s.", timeout)}
	case untrusted:
		return &Miss{Refused, "Its certificate is not trusted, has expired, or is for another name. Check http_client.tls_config."}
	case op != nil && op.Op == "remote error":
		return &Miss{Refused, "It ended the TLS handshake. Check --client.cert-file."}
	}
	return &Miss{Invalid, "The connection broke. Check the port, the client certificate, and that both ends use TLS or neither."}
}

// decode reads an answer. whole tells it from the JSON of another service.
func decode[T any](body []byte, whole func(*T) bool) (*T, *Miss) {
	var answer T
	if len(body) > largestReport || bytes.Count(body, []byte(",")) > mostValues {
		return nil, &Miss{Invalid, "Its report is too large."}
	}
	if json.Unmarshal(body, &answer) != nil || !whole(&answer) {
		return nil, &Miss{Invalid, "Its answer is not the JSON that this release expects."}
	}
	return &answer, nil
}

// resolve finds a host's allowed addresses.
func resolve(ctx context.Context, rule *allow.Rule, target spec.Target) (allow.Destination, *Miss) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	to, err := rule.Resolve(ctx, target)
	switch failure, _ := errors.AsType[*spec.Failure](err); {
	case err == nil:
		return to, nil
	case failure != nil && failure.Reason == spec.Denied:
		return to, &Miss{Refused, failure.Advice}
	}
	return to, &Miss{Unreachable, "Its name has no address. Check the name, and DNS or /etc/hosts."}
}
