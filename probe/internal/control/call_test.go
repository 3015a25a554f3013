package control

import (
	"crypto/tls"
	"crypto/x509"
	"strings"
	"testing"
)

func TestARefusedCertificateSaysWhy(t *testing.T) {
	certificate := &x509.Certificate{DNSNames: []string{"secret.example"}}
	for want, cause := range map[string]error{
		"another name": x509.HostnameError{Certificate: certificate, Host: "b"},
		"has expired":  x509.CertificateInvalidError{Cert: certificate, Reason: x509.Expired},
		"not trusted":  x509.UnknownAuthorityError{Cert: certificate},
	} {
		err := &tls.CertificateVerificationError{UnverifiedCertificates: []*x509.Certificate{certificate}, Err: cause}
		if got := new(Peer).unreachable(err, true, false).Error(); !strings.Contains(got, want) || strings.Contains(got, "secret") || strings.Contains(got, "trusted") != (want == "not trusted") {
			t.Errorf("got %q, want only that it says %q", got, want)
		}
	}
}
