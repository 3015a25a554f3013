package contract_test

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

// message is a request or a reply.
type message struct {
	Headers map[string]string `json:"headers"`
	Body    json.RawMessage   `json:"body,omitempty"`
}

// call is one request under /peer/v1/, with its reply.
type call struct {
	Route   string  `json:"-"`
	Request message `json:"request"`
	Status  int     `json:"status"`
	Reply   message `json:"reply"`
}

// TestRecordedExchanges plays an earlier release to today's code. Two of today's programs run a probe
// through a relay, which swaps one side's messages for the recorded ones, so that the data path is real.
func TestRecordedExchanges(t *testing.T) {
	// Every heavy test is refused, because the folder that is named as the pause file exists.
	pauseFile := t.TempDir()
	paused := "limits: {pause_file: " + pauseFile + "}"
	for _, c := range []struct {
		name, flags, responder string
		device                 standin.Device
		want                   spec.Reason
	}{
		{"read_lat-roce", "--test=read_lat --dscp=26", roomy, standin.MLX5RoCE(), ""},
		{"write_bw-infiniband", "--test=write_bw --size=4KiB --qps=2 --verify", roomy, standin.MLX5InfiniBand(), ""},
		{"send_bw-ud", "--test=send_bw --transport=ud", roomy, standin.MLX5RoCE(), ""},
		{"send_bw-tcp", "--test=send_bw --transport=tcp --verify", roomy, standin.MLX5RoCE(), ""},
		{"ping", "--test=ping", roomy, standin.MLX5RoCE(), ""},
		{"refusal", "--test=write_bw", paused, standin.MLX5RoCE(), spec.Paused},
		// These were first recorded with the second release.
		{"ping-2", "--test=ping", roomy, standin.MLX5RoCE(), ""},
		{"write_bw-reversed", "--test=write_bw --size=4KiB --reversed --no-relaxed-ordering", roomy, standin.MLX5RoCE(), ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			a, b := twoHosts(t, c.device)
			responder := rig.Serve(t, b.Env(), "b", "", c.responder, "--path.sysfs", b.Sysfs())
			run := func(t *testing.T, swap func(live *call, replied bool)) (rig.Result, map[string]call) {
				r := &relay{swap: swap, calls: map[string]call{}}
				args := []string{"probe", r.start(t, responder.Address), "--json", "--host.name=a", "--iterations=8", "--timeout=60s", "--config.file", rig.ConfigFile(t, roomy)}
				initiator := rig.Launch(t, a.Env(), append(args, strings.Fields(c.flags)...)...)
				initiator.Wait()
				r.server.Close()
				result := rig.Results(t, initiator.Output())[0]
				if result.Reason != c.want || !strings.Contains(result.Line, `"peer":"b"`) {
					t.Fatalf("this release cannot work with an earlier one: %s", result.Line)
				}
				return result, r.calls
			}
			var then map[string]call
			must(t, json.Unmarshal(recorded(t, "exchanges/"+c.name+".json", func() []byte {
				_, calls := run(t, func(*call, bool) {})
				text, err := json.MarshalIndent(calls, "", "  ")
				must(t, err)
				return []byte(strings.NewReplacer(a.Sysfs(), "/sys", pauseFile, "/run/fabric_exporter/pause").Replace(string(text)) + "\n")
			}), &then))

			t.Run("as responder", func(t *testing.T) {
				_, now := run(t, func(live *call, replied bool) {
					if old, ok := then[live.Route]; ok && !replied {
						live.Request = revive(t, old.Request, live.Request)
					}
				})
				for route, old := range then {
					rig.Equal(t, "the status of "+route, now[route].Status, old.Status)
					holds(t, "the reply to "+route, old.Reply, now[route].Reply)
				}
			})
			t.Run("as initiator", func(t *testing.T) {
				result, now := run(t, func(live *call, replied bool) {
					// A responder that is starved says busy, and is asked again.
					if old, ok := then[live.Route]; ok && replied && live.Status == old.Status {
						live.Reply = revive(t, old.Reply, live.Reply)
					}
				})
				if got, want := slices.Sorted(maps.Keys(now)), slices.Sorted(maps.Keys(then)); !slices.Equal(got, want) {
					t.Errorf("the calls are %q, and an earlier release serves %q", got, want)
				}
				for route, old := range then {
					holds(t, "the request "+route, old.Request, now[route].Request)
					for field := range leaves(now[route].Request.Body) {
						if strings.HasPrefix(field, ".options.") && leaves(old.Request.Body)[field] == "" {
							t.Errorf("%s now carries %s, which an earlier release refuses", route, field)
						}
					}
				}
				var report struct {
					Tally struct {
						Arrived struct {
							Bytes   float64
							Elapsed float64 `json:"elapsed_ns"`
						}
					}
				}
				if json.Unmarshal(then["DELETE /peer/v1/sessions/{id}"].Reply.Body, &report) == nil && report.Tally.Arrived.Bytes > 0 {
					rate := report.Tally.Arrived.Bytes / report.Tally.Arrived.Elapsed * 1e9
					rig.Within(t, "the bandwidth from the recorded counts", result.Bandwidth, rate*0.9999, rate*1.0001)
				}
			})
		})
	}
}

// relay passes calls on, and keeps the last of each route.
type relay struct {
	// swap may change a call before it is passed on, and again once it has its reply.
	swap   func(live *call, replied bool)
	server *httptest.Server

	mu    sync.Mutex
	calls map[string]call
}

var sessionID = regexp.MustCompile(`^(` + peerPrefix + `\w+/).+`)

func (r *relay) start(t *testing.T, responder string) (address string) {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: responder})
	proxy.Transport = &http.Transport{DisableKeepAlives: true}
	r.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body) // a broken one fails the probe
		c := call{Route: request.Method + " " + sessionID.ReplaceAllString(request.URL.Path, "$1{id}"), Request: take(request.Header, body)}
		r.swap(&c, false)
		c.Request.put(request.Header)
		request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(c.Request.Body)), int64(len(c.Request.Body))
		reply := httptest.NewRecorder()
		proxy.ServeHTTP(reply, request)

		c.Status, c.Reply = reply.Code, take(reply.Header(), reply.Body.Bytes())
		r.swap(&c, true)
		r.mu.Lock()
		r.calls[c.Route] = c
		r.mu.Unlock()
		c.Reply.put(w.Header())
		w.WriteHeader(c.Status)
		_, _ = w.Write(c.Reply.Body) // an initiator that has gone fails the test by itself
	}))
	t.Cleanup(r.server.Close)
	return r.server.Listener.Addr().String()
}

// take moves the protocol's own headers into a message.
func take(header http.Header, body []byte) message {
	m := message{Headers: map[string]string{}, Body: body}
	for name := range header {
		if strings.HasPrefix(name, "Fabric-") {
			m.Headers[name] = header.Get(name)
			header.Del(name)
		}
	}
	return m
}

func (m message) put(header http.Header) {
	for name, value := range m.Headers {
		header.Set(name, value)
	}
}
