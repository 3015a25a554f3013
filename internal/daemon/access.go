package daemon

import (
	"os"

	toolkit "github.com/prometheus/exporter-toolkit/web"
	"go.yaml.in/yaml/v3"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
)

// access is what the web configuration asks of callers.
type access struct{ tls, certificate, password bool }

func readAccess(webConfigFile string) (access, error) {
	if err := toolkit.Validate(webConfigFile); err != nil || webConfigFile == "" {
		return access{}, err
	}
	text, err := os.ReadFile(webConfigFile)
	if err != nil {
		return access{}, err
	}
	var web struct {
		TLS   toolkit.TLSConfig `yaml:"tls_server_config"`
		Users map[string]string `yaml:"basic_auth_users"`
	}
	err = yaml.Unmarshal(text, &web)
	required := web.TLS.ClientAuth == "RequireAndVerifyClientCert" || web.TLS.ClientAuth == "RequireAnyClientCert" || web.TLS.ClientAuth == "RequireClientCert"
	return access{tls: web.TLS.IsEnabled(), certificate: required, password: len(web.Users) > 0}, err
}

// mismatches says why hosts that all had these two files could not call each other. Other exporters
// have only the server's half to set, so the client's is easily forgotten.
func (a access) mismatches(cfg *config.Config) (warnings []string) {
	client := cfg.HTTPClient
	switch {
	case cfg.TLS && !a.tls:
		warnings = append(warnings, "This host calls its peers over https, and serves plain HTTP. Peers with the same configuration cannot probe it: set --web.config.file.")
	case a.tls && !cfg.TLS:
		warnings = append(warnings, "This host serves TLS, so it calls its peers over https, and trusts only the system's authorities. Give http_client a tls_config, with a ca_file for your own.")
	}
	if a.certificate && client.TLSConfig.CertFile == "" && client.TLSConfig.Cert == "" {
		warnings = append(warnings, "This host asks callers for a certificate, and has none to show its peers. Set cert_file and key_file in http_client.tls_config.")
	}
	if a.password && client.BasicAuth == nil {
		warnings = append(warnings, "This host asks callers for a password, and has none to give its peers. Set http_client.basic_auth.")
	}
	return warnings
}
