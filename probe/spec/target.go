package spec

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// DefaultPort is where an exporter listens unless it is told otherwise.
const DefaultPort = 19879

// Target is a peer's exporter.
type Target struct {
	Host string // a name in lower case, or an address without brackets
	Port uint16
}

var (
	hostName = regexp.MustCompile(`^[a-z0-9_]([a-z0-9_.-]{0,252})$`)
	zoneName = regexp.MustCompile(`^[[:graph:]]*$`)
)

// ParseTarget reads host, host:port, an IPv6 address or [v6]:port.
func ParseTarget(text string) (Target, error) {
	host, port := strings.TrimSpace(text), uint64(DefaultPort)
	if strings.Contains(host, "/") {
		return Target{}, fmt.Errorf("target %q is a URL or a subnet: write host, host:port or [v6]:port", text)
	}
	if h, p, err := net.SplitHostPort(host); err == nil {
		if port, err = strconv.ParseUint(p, 10, 16); err != nil || port == 0 {
			return Target{}, fmt.Errorf("target %q: the port must be 1 to 65535", text)
		}
		host = h
	} else if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") && strings.Contains(host, ":") {
		host = host[1 : len(host)-1]
	}
	if addr, err := netip.ParseAddr(host); err == nil && zoneName.MatchString(addr.Zone()) {
		return Target{Host: addr.Unmap().String(), Port: uint16(port)}, nil
	}
	if host = strings.ToLower(host); !hostName.MatchString(host) {
		return Target{}, fmt.Errorf("target %q is not host, host:port or [v6]:port", text)
	}
	return Target{Host: host, Port: uint16(port)}, nil
}

// String leaves the default port out.
func (t Target) String() string {
	if t.Port == DefaultPort {
		return t.Host
	}
	return net.JoinHostPort(t.Host, strconv.Itoa(int(t.Port)))
}
