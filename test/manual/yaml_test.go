package manual_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	toolkit "github.com/prometheus/exporter-toolkit/web"
	"go.yaml.in/yaml/v3"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/web"
	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/manual"
)

// has reports whether a block of YAML has one of these keys at its top.
func has(p manual.Piece, keys string) bool {
	return p.Form == "yaml" && regexp.MustCompile(`(?m)^(`+keys+`):`).MatchString(p.Text)
}

// asPrometheus returns a block as a whole configuration of Prometheus, if it is a part of one.
func asPrometheus(p manual.Piece) (string, bool) {
	if has(p, "- job_name") {
		return "scrape_configs:\n" + p.Text, true
	}
	return p.Text, has(p, "scrape_configs|scrape_config_files|rule_files|alerting|global")
}

// A block that is no other program's is the exporter's configuration.
func TestYAMLAndJSONLoad(t *testing.T) {
	n := 0
	for _, p := range manual.Pieces(t) {
		var err error
		switch text, ofPrometheus := asPrometheus(p); {
		case p.Form == "json":
			err = json.Unmarshal([]byte(p.Text), new(json.RawMessage))
		case p.Form != "yaml":
			continue
		case has(p, "route|receivers"):
			judge(t, p, p.Text, "amtool", "check-config")
		case ofPrometheus:
			judge(t, p, text, "promtool", "check", "config", "--syntax-only")
		case has(p, "groups"):
			judge(t, p, p.Text, "promtool", "check", "rules")
		case has(p, "- alert|- record"):
			judge(t, p, "groups:\n- name: example\n  rules:\n  "+strings.ReplaceAll(p.Text, "\n", "\n  "), "promtool", "check", "rules")
		case has(p, "tls_server_config|http_server_config|basic_auth_users"):
			decoder := yaml.NewDecoder(strings.NewReader(p.Text))
			decoder.KnownFields(true)
			err = decoder.Decode(new(toolkit.Config))
		default:
			var c *config.Config
			c, err = config.Parse("example", []byte(p.Text))
			if err == nil && p.Page == "docs/configure.md" && strings.HasPrefix(p.Text, "limits:") {
				if diff := cmp.Diff(spec.DefaultPolicy(), c.Policy); diff != "" {
					t.Errorf("%s: these are not the default limits:\n%s", p, diff)
				}
			}
		}
		if n++; err != nil {
			t.Errorf("%s: %v", p, err)
		}
	}
	found(t, n, 6)
}

// dryProber checks a probe as the agent does, and does not run it.
type dryProber struct{ agent *probe.Agent }

func (d dryProber) Check(s spec.Spec) error           { return d.agent.Check(s) }
func (d dryProber) Timeout(s spec.Spec) time.Duration { return d.agent.Timeout(s) }

func (dryProber) Run(_ context.Context, r probe.Request) spec.Result {
	return spec.Result{Spec: r.Spec, Target: r.Target}
}

var probeURL = regexp.MustCompile(`/probe\?([^\s'"]+)`)

// queries returns what a piece asks of /probe, in URLs and in scrape jobs.
func queries(t *testing.T, p manual.Piece) (all []string) {
	for _, m := range probeURL.FindAllStringSubmatch(p.Text, -1) {
		all = append(all, m[1])
	}
	if text, ok := asPrometheus(p); ok {
		var file struct {
			Jobs []struct {
				Path   string `yaml:"metrics_path"`
				Params url.Values
			} `yaml:"scrape_configs"`
		}
		must(t, yaml.Unmarshal([]byte(text), &file))
		for _, job := range file.Jobs {
			if job.Path == "/probe" {
				all = append(all, job.Params.Encode())
			}
		}
	}
	return all
}

func TestProbeRequestsAreValid(t *testing.T) {
	// The daemon has every module that the manual defines, and one that is called NAME.
	pieces, c := manual.Pieces(t), config.Default()
	c.Modules["NAME"] = config.Module{}
	for _, p := range pieces {
		if example, err := config.Parse("example", []byte(p.Text)); has(p, "modules") && err == nil {
			maps.Copy(c.Modules, example.Modules)
		}
	}
	agent := probe.New(probe.Options{})
	defer agent.Close()
	handler := web.NewHandler(web.Options{
		Logger: slog.New(slog.DiscardHandler), Prober: dryProber{agent}, Config: func() *config.Config { return c }, Home: http.NotFoundHandler(),
	})
	n := 0
	for _, p := range pieces {
		if p.Form == manual.Prose {
			continue
		}
		for _, query := range queries(t, p) {
			if !strings.Contains(query, "target=") {
				query += "&target=b"
			}
			reply := httptest.NewRecorder()
			handler.ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/probe?"+query, nil))
			if n++; reply.Code != http.StatusOK {
				t.Errorf("%s: /probe?%s: %d %s", p, query, reply.Code, reply.Body)
			}
		}
	}
	found(t, n, 4)
}
