package input_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

// stall opens connections from several addresses, sends text on each, and leaves them open without reading.
func stall(t *testing.T, d *rig.Daemon, n int, text string, secure *tls.Config) {
	t.Helper()
	const senders = 8
	request := []byte(text)
	atOnce(senders, func(sender int) {
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, byte(2+sender))}}
		for range n / senders {
			conn, err := dialer.DialContext(t.Context(), "tcp", d.Address)
			if err != nil {
				t.Error(err)
				return
			}
			t.Cleanup(func() { conn.Close() })
			_ = conn.SetDeadline(time.Now().Add(rig.Patience))
			var to io.Writer = conn
			if secure != nil {
				to = tls.Client(conn, secure)
			}
			_, _ = to.Write(request) // the daemon may close it to make room
		}
	})
}

const upload = "PUT /peer/v1/sessions/x HTTP/1.1\r\nHost: a\r\nContent-Length: 250000\r\n\r\n"

func TestStalledClientsStayWithinTheBound(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		clients int
		text    string
	}{
		"uploads":       {2500, upload + `{"token": "` + strings.Repeat("x", 200_000)},
		"short headers": {800, "GET / HTTP/1.1\r\n" + repeated(7000, "h%d:1\r\n")},
		"long headers":  {4000, "GET / HTTP/1.1\r\nh: " + strings.Repeat("x", 60_000)},
		"unread lists":  {400, "GET /sd HTTP/1.1\r\nHost: a\r\n\r\n"},
		"unread pages":  {400, "GET /metrics HTTP/1.1\r\nHost: a\r\nAccept-Encoding: gzip\r\n\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			d := serveCapped(t, nil, idle+`peers: {static: ["gpu[1-2000]"]}`)
			stall(t, d, c.clients, c.text, nil)
			await(t, d, 2000, "fabric_mesh_peers")
			discard(t, client, d.URL("/peer/v1/host"))
		})
	}
}

func TestTwentyListsOf100000PeersAtOnce(t *testing.T) {
	t.Parallel()
	d := serveCapped(t, nil, listing(file(t, "hosts", repeated(100_000, "gpu%d rack=r%d\n"))))
	await(t, d, 100_000, "fabric_mesh_peers")
	atOnce(20, func(int) {
		if size := discard(t, client, d.URL("/sd")); size < 5e6 {
			t.Errorf("a list of only %d bytes", size)
		}
	})
}

func serveTLS(t *testing.T) (*rig.Daemon, *tls.Config) {
	t.Helper()
	source := httptest.NewTLSServer(nil) // for its certificate, which covers loopback
	source.Close()
	cert := file(t, "cert", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: source.Certificate().Raw})))
	key := file(t, "key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(source.TLS.Certificates[0].PrivateKey))})))
	roots := x509.NewCertPool()
	roots.AddCert(source.Certificate())
	web := file(t, "web.yml", fmt.Sprintf("tls_server_config: {cert_file: %q, key_file: %q}", cert, key))
	return serveCapped(t, nil, idle, "--web.config.file", web), &tls.Config{RootCAs: roots, ServerName: "127.0.0.1"}
}

func TestStalledClientsOverTLS(t *testing.T) {
	t.Parallel()
	d, secure := serveTLS(t)
	secure.CurvePreferences = []tls.CurveID{tls.X25519}
	stall(t, d, 2400, upload+`{"token": "`+strings.Repeat("x", 100_000), secure)
	discard(t, &http.Client{Transport: &http.Transport{TLSClientConfig: secure}}, "https://"+d.Address+"/metrics")
}

// HTTP/2 sends a header that repeats as one byte, and has many requests on each connection.
func TestStalledStreamsOverHTTP2(t *testing.T) {
	t.Parallel()
	d, secure := serveTLS(t)
	const clients, streams = 8, 200
	header := http.Header{"H": strings.Fields(strings.Repeat("1 ", 1500))}
	begun := make(chan struct{}, clients*streams)
	for range clients {
		h2 := &http.Client{Transport: &http.Transport{TLSClientConfig: secure.Clone(), ForceAttemptHTTP2: true}}
		discard(t, h2, "https://"+d.Address+"/-/ready")
		for range streams {
			body, sender := io.Pipe()
			t.Cleanup(func() { sender.Close() })
			request := must(http.NewRequestWithContext(t.Context(), http.MethodPut, "https://"+d.Address+"/peer/v1/sessions/x", body))
			request.Header = header
			go func() {
				if response, err := h2.Do(request); err == nil {
					response.Body.Close()
				}
			}()
			go func() {
				_, _ = io.WriteString(sender, `{"token": "`+strings.Repeat("x", 200_000)) // it fails if the daemon closes the connection
				begun <- struct{}{}
			}()
		}
	}
	rig.Until(t, "the uploads", func() bool { return len(begun) == cap(begun) })
	discard(t, &http.Client{Transport: &http.Transport{TLSClientConfig: secure}}, "https://"+d.Address+"/metrics")
}
