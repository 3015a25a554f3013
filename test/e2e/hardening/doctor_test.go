package hardening_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

func TestDoctorReachesAPeerOverTLSWithACertificateAndAPassword(t *testing.T) {
	t.Parallel()
	const password = "xq7zv2k-9fw3m8hd"
	source := httptest.NewTLSServer(nil) // for its certificate, which covers loopback
	source.Close()
	private, err := x509.MarshalPKCS8PrivateKey(source.TLS.Certificates[0].PrivateKey)
	must(t, err)
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	must(t, err)
	cert := file(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: source.Certificate().Raw})))
	key := file(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
	web := file(t, fmt.Sprintf("tls_server_config: {cert_file: %q, key_file: %q, client_auth_type: RequireAnyClientCert}\nbasic_auth_users: {peer: %q}", cert, key, hash))

	h := hosts(t, 2)
	b := rig.Serve(t, h[1].Env(), "far-end", "", roomy, "--web.config.file", web)
	for given, reached := range map[string]bool{password: true, password + "x": false} {
		config := file(t, fmt.Sprintf("http_client: {tls_config: {ca_file: %q, cert_file: %[1]q, key_file: %q}, basic_auth: {username: peer, password: %s}}", cert, key, given))
		p := rig.Launch(t, h[0].Env(), "doctor", b.Address, "--config.file", config, "--path.sysfs", h[0].Sysfs())
		p.Wait()
		if output := p.Output(); strings.Contains(output, "far-end") != reached || strings.Contains(output, "credentials") == reached || strings.Contains(output, password) {
			t.Errorf("with the right password: %v\n%s", reached, output)
		}
	}
}
