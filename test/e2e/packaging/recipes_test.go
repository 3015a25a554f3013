package packaging_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/fabric-exporter/fabric_exporter/test/manual"
	"github.com/fabric-exporter/fabric_exporter/test/product"
)

func TestTheManualsScrapeJobIsTheShippedOne(t *testing.T) {
	firstJob := func(text string) map[string]any {
		var file struct {
			Jobs []map[string]any `yaml:"scrape_configs"`
		}
		must(t, yaml.Unmarshal([]byte(text), &file))
		return file.Jobs[0]
	}
	if diff := cmp.Diff(firstJob(read(t, repo(t, "dashboards/prometheus/scrape.yml"))), firstJob(manual.Block(t, "monitor.md", "scrape_configs:"))); diff != "" {
		t.Error(diff)
	}
}

func TestPrometheusAcceptsTheManualsJobs(t *testing.T) {
	for _, page := range []string{"monitor.md", "probe.md", "configure.md"} {
		sh(t, `promtool check config --syntax-only "$1"`, write(t, filepath.Join(t.TempDir(), "prometheus.yml"), manual.Block(t, page, "scrape_configs:")))
	}
}

// TestTheRecipesEditThePackagedFiles runs their commands on a copy of /etc, without the service.
func TestTheRecipesEditThePackagedFiles(t *testing.T) {
	script := strings.Join([]string{
		manual.Block(t, "configure.md", "openssl req"), manual.Block(t, "configure.md", "web.yml"), manual.Block(t, "rds.md", "rds_connections:"),
		`. /etc/default/fabric_exporter; "$2" --config.check --config.file /etc/fabric_exporter/config.yml $ARGS`,
		`grep -x '  rds_connections: true' /etc/fabric_exporter/config.yml`,
	}, "\n")
	script = strings.NewReplacer("/etc/", "etc/", "sudo systemctl", ":", "sudo ", "", "-g fabric_exporter ", "").Replace(script)
	output := sh(t, `install -D packaging/etc/config.yml "$1/etc/fabric_exporter/config.yml"
		install -D packaging/etc/environment "$1/etc/default/fabric_exporter"
		cd "$1"
		mkdir etc/fabric_exporter/peers; sed -i 's|/etc/fabric_exporter/peers|peers|' etc/fabric_exporter/config.yml
		openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=ca -keyout ca.key -out ca.pem
		`+script, t.TempDir(), product.Path(t))
	contains(t, output, "The configuration is valid.", "!WARN")
}
