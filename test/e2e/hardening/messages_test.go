package hardening_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

var (
	// number finds those of a JSON text, bare or quoted, and none inside an address.
	number   = regexp.MustCompile(`[:\[,]"?(\d+)"?[,}\]]`)
	extremes = []string{"-1", "0", "2147483647", "9223372036854775807"}
)

// withNumber replaces the nth number of a message, and reports whether it has so many.
func withNumber(message []byte, n int, value string) ([]byte, bool) {
	found := number.FindAllSubmatchIndex(message, -1)
	if n >= len(found) {
		return message, false
	}
	return slices.Concat(message[:found[n][2]], []byte(value), message[found[n][3]:]), true
}

func leftNothing(t *testing.T, d *rig.Daemon, host *standin.Host) {
	t.Helper()
	awaitValue(t, d, 0, sessions)
	rig.Eventually(t, func() (bool, string) {
		return host.Live() == standin.Counts{Contexts: 1}, fmt.Sprintf("%+v", host.Live())
	})
	for _, refusal := range host.Records().Refusals {
		t.Errorf("a value reached the adapter, which refused it: %+v", refusal)
	}
}

func TestEveryNumberOfARequestIsChecked(t *testing.T) {
	t.Parallel()
	h := hosts(t, 2)
	b := serve(t, h[1], roomy)
	tried := 0
	for query, path := range map[string]string{
		"test=read_bw&qps=2&size=100&depth=4&outstanding_reads=2&dscp=1&service_level=1&qp_timeout=9&retry_count=1": "sessions",
		"test=send_bw&transport=ud&events=true&rx_depth=8&post_list=2&cq_moderation=2&inline=8&size=8&flow_label=1": "sessions",
		"test=ping": "pings",
	} {
		honest := recordPut(t, h[0], b, query)
		for n, more := 0, true; more; n++ {
			for _, value := range extremes {
				var body []byte
				body, more = withNumber(honest, n, value)
				tried++
				url := b.URL(fmt.Sprintf("/peer/v1/%s/%d", path, tried))
				call(t, http.MethodPut, url, body)
				call(t, http.MethodDelete, url, nil)
			}
		}
	}
	rig.Within(t, "the requests", float64(tried), 200, 1000)
	leftNothing(t, b, h[1])
}

func TestEveryNumberOfAReplyIsChecked(t *testing.T) {
	t.Parallel()
	h := hosts(t, 2)
	a, b := serve(t, h[0], roomy), serve(t, h[1], roomy)
	var all sync.WaitGroup
	for _, method := range []string{http.MethodGet, http.MethodPut, http.MethodDelete} {
		for _, value := range extremes {
			all.Go(func() {
				var n atomic.Int64
				var ended atomic.Bool
				relay := between(t, b.Address, func(*http.Request) {}, func(r *http.Response) {
					if r.Request.Method == method && r.StatusCode == http.StatusOK {
						body, _ := io.ReadAll(r.Body) // a broken one fails the probe
						body, more := withNumber(body, int(n.Add(1)-1), value)
						ended.Store(!more)
						r.Body = io.NopCloser(bytes.NewReader(body))
						r.Header.Set("Content-Length", strconv.Itoa(len(body)))
					}
				})
				for i := 0; i < 100 && !ended.Load(); i++ {
					status, body, err := rig.Fetch(probeURL(a, relay, "test=send_lat&events=true&iterations=2&timeout=2s"))
					if status != http.StatusOK || strings.Contains(body, "NaN") || strings.Contains(body, "Inf") {
						t.Errorf("with number %d of the reply to %s at %s: %v\n%s", n.Load(), method, value, err, body)
						return
					}
				}
				rig.Equal(t, "whether every number of the reply to "+method+" was tried", ended.Load(), true)
			})
		}
	}
	all.Wait()
	leftNothing(t, a, h[0])
}
