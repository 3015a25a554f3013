package discovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const remoteEvery = 30 * time.Second

// lookUp takes a name that starts with _ as SRV. Any other gives its A and AAAA records, or else its SRV records.
func lookUp(ctx context.Context, r Resolver, name spec.Target) (*found, error) {
	var peers []Peer
	var err error
	if !strings.HasPrefix(name.Host, "_") {
		peers, err = lookUpAddresses(ctx, r, name)
	}
	if len(peers) == 0 {
		var errSRV error
		peers, errSRV = lookUpSRV(ctx, r, name.Host)
		if len(peers) == 0 {
			return nil, cmp.Or(err, errSRV, fmt.Errorf("%s has no records", name.Host))
		}
	}
	// Servers rotate their answers, which is no change.
	slices.SortFunc(peers, func(a, b Peer) int {
		return cmp.Or(strings.Compare(a.Target.Host, b.Target.Host), cmp.Compare(a.Target.Port, b.Target.Port))
	})
	return &found{peers: peers}, nil
}

func lookUpAddresses(ctx context.Context, r Resolver, name spec.Target) (peers []Peer, err error) {
	addrs, err := r.LookupNetIP(ctx, "ip", name.Host)
	for _, addr := range addrs {
		peers = append(peers, Peer{Target: spec.Target{Host: addr.Unmap().String(), Port: name.Port}})
	}
	return peers, err
}

func lookUpSRV(ctx context.Context, r Resolver, name string) (peers []Peer, err error) {
	_, records, err := r.LookupSRV(ctx, "", "", name)
	for _, record := range records {
		// A target of "." says that there is no such service, and does not parse.
		if target, err := spec.ParseTarget(strings.TrimSuffix(record.Target, ".") + ":" + strconv.Itoa(int(record.Port))); err == nil {
			peers = append(peers, Peer{Target: target})
		}
	}
	return peers, err
}

// sdClient has none of http_client's credentials, which are for peers, and takes no proxy from the environment.
var sdClient = &http.Client{
	Transport: &http.Transport{DisableKeepAlives: true},
	CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		if first := earlier[0].URL; len(earlier) > 5 || next.URL.Host != first.Host || next.URL.Scheme != first.Scheme {
			return errors.New("it redirects to another server, or in a loop: list the final URL")
		}
		return nil
	},
}

func fetch(ctx context.Context, from config.URL, r room) (*found, error) {
	l := &listing{name: from.String()}
	var mistake error
	err := download(ctx, from, r, func(text []byte) { mistake = l.readJSON(text) })
	if mistake != nil {
		return nil, mistake
	}
	if err == nil {
		err = r.claim(l.size)
	}
	if inner, ok := errors.AsType[*url.Error](err); ok {
		err = inner.Err // the outer one repeats the URL, secrets included
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", from, err)
	}
	return &found{peers: l.peers}, nil
}

func download(ctx context.Context, from config.URL, r room, parse func(text []byte)) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, from.Reveal(), nil)
	if err != nil {
		return err
	}
	request.Header.Set("Accept", "application/json")
	request.Header.Set("X-Prometheus-Refresh-Interval-Seconds", strconv.Itoa(int(remoteEvery.Seconds())))
	response, err := sdClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return r.read(ctx, response.Body, response.ContentLength, parse)
}
