package packaging_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/fabric-exporter/fabric_exporter/test/product"
)

// block returns the first code block of a page that holds part.
func block(t *testing.T, page, part string) string {
	t.Helper()
	for _, match := range regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(read(t, repo(t, "docs", page)), -1) {
		if strings.Contains(match[1], part) {
			return match[1]
		}
	}
	t.Fatalf("%s has no example with %q", page, part)
	return ""
}

func TestTheManualsScrapeJobIsTheShippedOne(t *testing.T) {
	firstJob := func(text string) map[string]any {
		var file struct {
			Jobs []map[string]any `yaml:"scrape_configs"`
		}
		must(t, yaml.Unmarshal([]byte(text), &file))
		return file.Jobs[0]
	}
	if diff := cmp.Diff(firstJob(read(t, repo(t, "dashboards/prometheus/scrape.yml"))), firstJob(block(t, "monitor.md", "scrape_configs:"))); diff != "" {
		t.Error(diff)
	}
}

func TestPrometheusAcceptsTheManualsJobs(t *testing.T) {
	for _, page := range []string{"monitor.md", "probe.md", "configure.md"} {
		sh(t, `promtool check config --syntax-only "$1"`, write(t, filepath.Join(t.TempDir(), "prometheus.yml"), block(t, page, "scrape_configs:")))
	}
}

// TestTheRecipesEditThePackagedFiles runs their commands on a copy of /etc, without the service.
func TestTheRecipesEditThePackagedFiles(t *testing.T) {
	script := strings.Join([]string{
		block(t, "configure.md", "openssl req"), block(t, "configure.md", "web.yml"), block(t, "rds.md", "rds_connections:"),
		`. /etc/default/fabric_exporter; "$2" --config.check --config.file /etc/fabric_exporter/config.yml $ARGS`,
		`grep -x '  rds_connections: true' /etc/fabric_exporter/config.yml`,
	}, "\n")
	script = strings.NewReplacer("/etc/", "etc/", "sudo systemctl", ":", "sudo ", "", "-g fabric_exporter ", "").Replace(script)
	output := sh(t, `install -D packaging/etc/config.yml "$1/etc/fabric_exporter/config.yml"
		install -D packaging/etc/environment "$1/etc/default/fabric_exporter"
		cd "$1"
		openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=ca -keyout ca.key -out ca.pem
		`+script, t.TempDir(), product.Path(t))
	contains(t, output, "The configuration is valid.", "!WARN")
}
