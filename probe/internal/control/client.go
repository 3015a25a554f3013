package control

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/prometheus/common/config"

	"github.com/fabric-exporter/fabric_exporter/internal/allow"
)

const (
	// idleConnection is under the two minutes after which a server closes one.
	idleConnection = 90 * time.Second
	// dialTimeout is for each address but a name's last, so that one dead address hides no other.
	dialTimeout = time.Second
	// lastDial bounds a dial that outlives its call, as net/http lets it.
	lastDial = 10 * time.Second
)

// Client calls peers.
type Client struct {
	allow    *allow.Rule
	settings atomic.Pointer[settings]
	names    atomic.Pointer[string]
	tethers  tethers
	replies  replies
	open     atomic.Int64 // connections
}

type settings struct {
	scheme string
	// verified says that TLS proves who the peer is, so that any peer may be sent secrets.
	verified               bool
	withSecrets, anonymous *http.Client
}

// NewClient returns a Client that must be configured before its first call.
func NewClient(rule *allow.Rule) *Client {
	c := &Client{allow: rule, replies: newReplies()}
	c.names.Store(new(string))
	return c
}

// Validate refuses settings that would let a call go anywhere but to the address that was checked.
func Validate(cfg config.HTTPClientConfig) error {
	if cfg.ProxyURL.URL != nil || cfg.ProxyFromEnvironment {
		return errors.New("http_client: a proxy would get around allow, so peers are called directly: remove proxy_url and proxy_from_environment")
	}
	return cfg.Validate()
}

// Configure changes how peers are called. On an error the old settings stay.
func (c *Client) Configure(cfg config.HTTPClientConfig, useTLS bool) error {
	if err := Validate(cfg); err != nil {
		return err
	}
	next := &settings{scheme: "http", verified: useTLS && !cfg.TLSConfig.InsecureSkipVerify}
	if useTLS {
		next.scheme = "https"
	}
	var err error
	if next.withSecrets, err = newHTTPClient(cfg); err != nil {
		return err
	}
	if next.anonymous, err = newHTTPClient(config.HTTPClientConfig{TLSConfig: cfg.TLSConfig}); err != nil {
		return err
	}
	c.settings.Swap(next).close()
	return nil
}

func newHTTPClient(cfg config.HTTPClientConfig) (*http.Client, error) {
	cfg.FollowRedirects, cfg.EnableHTTP2 = false, false
	return config.NewClientFromConfig(cfg, "peer", config.WithDialContextFunc(dial), config.WithIdleConnTimeout(idleConnection))
}

// SetNames sets what this host calls itself, separated by spaces.
func (c *Client) SetNames(names string) { c.names.Store(&names) }

// Close drops the connections that were kept alive.
func (c *Client) Close() {
	c.settings.Load().close()
	c.tethers.close()
}

func (s *settings) close() {
	if s != nil {
		s.withSecrets.CloseIdleConnections()
		s.anonymous.CloseIdleConnections()
	}
}

// attempt passes a call's checked addresses to dial, and back how far the call got.
type attempt struct {
	client    *Client
	addrs     []netip.Addr
	port      uint16
	connected atomic.Bool
	// hostIsUp says that the host's kernel answered while the exporter's port did not.
	hostIsUp atomic.Bool
}

type attemptKey struct{}

// dial connects to the addresses that were checked, and never resolves a name again.
func dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: lastDial}
	a, toPeer := ctx.Value(attemptKey{}).(*attempt)
	if !toPeer { // an OAuth 2 token endpoint, which the configuration names
		return dialer.DialContext(ctx, network, address)
	}
	var errs []error
	for i, addr := range a.addrs {
		if dialer.Timeout = dialTimeout; i == len(a.addrs)-1 {
			dialer.Timeout = lastDial
		}
		knocking := time.AfterFunc(knockAfter, func() {
			if knock(ctx, addr) {
				a.hostIsUp.Store(true)
			}
		})
		conn, err := dialer.DialContext(ctx, network, netip.AddrPortFrom(addr, a.port).String())
		knocking.Stop()
		if err == nil {
			a.connected.Store(true)
			return a.client.meter(conn), nil
		}
		errs = append(errs, err)
	}
	return nil, errors.Join(errs...)
}
