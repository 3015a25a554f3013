package daemon_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

const password = "xq7zv2k-9fw3m8hd"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// identity is a self-signed certificate for loopback, in files. It serves as server, client and authority.
type identity struct{ cert, key string }

func newIdentity(t *testing.T) identity {
	dir := t.TempDir()
	id := identity{cert: filepath.Join(dir, "cert.pem"), key: filepath.Join(dir, "key.pem")}
	id.renew(t)
	return id
}

func (id identity) renew(t *testing.T) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	rig.WriteFile(t, id.cert, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))})))
	rig.WriteFile(t, id.key, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})))
}

// trust has the test call d over https, as id.
func (id identity) trust(d *daemon) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(id.cert)))
	d.base = "https://" + d.address
	d.client.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{must(tls.LoadX509KeyPair(id.cert, id.key))}}}
}

func (id identity) server(more string) string {
	return fmt.Sprintf("tls_server_config: {cert_file: %q, key_file: %q, %s}\n", id.cert, id.key, more)
}

func (id identity) mutualServer() string {
	return id.server(fmt.Sprintf("client_auth_type: RequireAndVerifyClientCert, client_ca_file: %q", id.cert))
}

func (id identity) mutualClient() string {
	return fmt.Sprintf("http_client: {tls_config: {ca_file: %[1]q, cert_file: %[1]q, key_file: %[2]q}}\n", id.cert, id.key)
}

func users() string {
	return fmt.Sprintf("basic_auth_users: {peer: %q}\n", must(bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)))
}

func login(secret string) string {
	return fmt.Sprintf("http_client: {basic_auth: {username: peer, password: %s}}\n", secret)
}

func TestClientCertificates(t *testing.T) {
	id := newIdentity(t)
	b := start(t, "b", "", "--web.config.file", rig.ConfigFile(t, id.mutualServer()))
	a := start(t, "a", schedule(b)+id.mutualClient())
	a.await(1, "fabric_probe_success", "peer=b")
	probe(t, id.mutualClient(), b.address, "-c", "tcp").exits(0)

	for _, config := range []string{"", fmt.Sprintf("http_client: {tls_config: {ca_file: %q}}", id.cert), newIdentity(t).mutualClient()} {
		contains(t, probe(t, config, b.address, "-c", "tcp", "--json").exits(2), `"success":false`, `"fabric_fault":false`)
	}
}

func TestCertificatesRotateWithNoRestart(t *testing.T) {
	id := newIdentity(t)
	web := rig.ConfigFile(t, id.mutualServer())
	a, b := start(t, "a", id.mutualClient()), start(t, "b", "", "--web.config.file", web)
	contains(t, a.get(a.probeOf(b)), "probe_success 1")

	id.renew(t)
	probe(t, id.mutualClient(), b.address, "-c", "tcp").exits(0)
	c := start(t, "c", "", "--web.config.file", web) // it has never known the old certificate
	contains(t, a.get(a.probeOf(c)), "probe_success 1")
}

func TestADaemonThatServesTLSCallsOverIt(t *testing.T) {
	id := newIdentity(t)
	web, systemRoots := rig.ConfigFile(t, id.server("")), []string{"SSL_CERT_FILE=" + id.cert}
	a, b := startWith(t, systemRoots, "a", "", "--web.config.file", web), start(t, "b", "", "--web.config.file", web)
	id.trust(a)
	contains(t, a.get(a.probeOf(b)), "probe_success 1")
	launch(t, systemRoots, "probe", "--config.file", rig.ConfigFile(t, ""), "--tls", b.address, "-c", "tcp").exits(0)
}

func TestBasicAuthShowsNoSecret(t *testing.T) {
	id := newIdentity(t)
	key := string(must(os.ReadFile(id.key)))
	b := start(t, "b", "", "--web.config.file", rig.ConfigFile(t, users()))
	b.expect(http.StatusUnauthorized, http.MethodGet, "/metrics")
	a := start(t, "a", schedule(b)+login(password))
	a.await(1, "fabric_probe_success", "peer=b")
	debug := a.get(a.probeOf(b) + "&debug=true")
	contains(t, debug, "probe_success 1")
	refused := probe(t, login(password+"-wrong"), b.address, "-c", "tcp", "--log.level", "debug").exits(2)
	contains(t, refused, "denied (peer)")
	shown := []string{debug, refused, a.get("/config"), a.get("/metrics"), a.get("/"), probe(t, login(password), b.address, "-c", "tcp", "--log.level", "debug").exits(0)}

	rig.WriteFile(t, a.config, fmt.Sprintf("peers: {http: ['http://peer:%[1]s@%[2]s/sd?token=%[1]s']}\nhttp_client: {authorization: {credentials: %[1]s}, tls_config: {cert_file: %[3]q, key: %[4]q}}\n",
		password, b.address, id.cert, key))
	a.expect(http.StatusOK, http.MethodPost, "/-/reload")
	shown = append(shown, a.get("/config"), a.get(a.probeOf(b)+"&debug=true"), a.get("/metrics"))
	rig.WriteFile(t, a.config, "http_client: {basic_auth: "+password+"}\n")
	shown = append(shown, a.expect(http.StatusInternalServerError, http.MethodPost, "/-/reload"), a.Output(), b.Output())

	for _, text := range shown {
		contains(t, text, "!"+password[:7], "!"+base64.StdEncoding.EncodeToString([]byte("peer:"+password)), "!"+strings.Split(key, "\n")[1])
	}
}

func TestAPasswordGoesOnlyToListedPeers(t *testing.T) {
	b := start(t, "b", "", "--web.config.file", rig.ConfigFile(t, users()))
	a := start(t, "a", login(password))
	contains(t, a.get(a.probeOf(b)), `probe_failure_info{reason="denied",side="peer"} 1`)
}

func TestAForgottenHalfIsPointedOut(t *testing.T) {
	id := newIdentity(t)
	for _, c := range []struct{ web, config, want string }{
		{id.server(""), "", "trusts only the system's authorities"},
		{"", id.mutualClient(), "set --web.config.file"},
		{id.mutualServer(), "http_client: {tls_config: {}}", "has none to show its peers"},
		{users(), "", "Set http_client.basic_auth"},
		{id.mutualServer(), id.mutualClient(), "!WARN"},
		{users(), login(password), "!WARN"},
	} {
		contains(t, launch(t, nil, "--config.check", "--config.file", rig.ConfigFile(t, c.config), "--web.config.file", rig.ConfigFile(t, c.web)).exits(0), c.want)
	}
}
