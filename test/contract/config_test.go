package contract_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/contract"
)

// anyName stands for a key that the user chooses, such as a module's name.
const anyName = "NAME"

// keysUnder asks the parser which keys it takes at a place, and returns them with all below them.
func keysUnder(path ...string) (keys []string) {
	offered := func(path []string) []string {
		text := "{" + strings.Join(append(slices.Clone(path), unknownName), ": {") + ": x" + strings.Repeat("}", len(path)+1)
		_, err := config.Parse("config.yml", []byte(text))
		return choices(fmt.Sprint(err))
	}
	if offered(path) == nil {
		path = append(path, anyName)
	}
	for _, key := range offered(path) {
		below := append(slices.Clone(path), key)
		keys = append(append(keys, strings.Join(below, ".")), keysUnder(below...)...)
	}
	return keys
}

func TestContractOfConfigKeys(t *testing.T) {
	// Prometheus's client has keys for proxies, which an exporter knows only to refuse them.
	contract.Check(t, contract.Config, slices.DeleteFunc(keysUnder(), func(key string) bool {
		return strings.HasPrefix(key, "http_client.") && strings.Contains(key, "proxy")
	}))
}

// settings lists the values in a YAML document, each as "path = value".
func settings(t *testing.T, text []byte) (lines []string) {
	t.Helper()
	var root yaml.Node
	must(t, yaml.Unmarshal(text, &root))
	var walk func(string, *yaml.Node)
	walk = func(at string, node *yaml.Node) {
		switch node.Kind {
		case yaml.ScalarNode:
			lines = append(lines, strings.TrimSpace(at[1:]+" = "+node.Value))
		case yaml.MappingNode:
			for pair := range slices.Chunk(node.Content, 2) {
				walk(at+"."+pair[0].Value, pair[1])
			}
		default:
			for _, item := range node.Content {
				walk(at, item)
			}
		}
	}
	walk("", &root)
	return lines
}

func inEffect(t *testing.T, c *config.Config) []byte {
	t.Helper()
	text, err := c.YAML()
	must(t, err)
	return text
}

func TestContractOfDefaults(t *testing.T) {
	lines := slices.DeleteFunc(settings(t, inEffect(t, config.Default())), func(line string) bool { return strings.HasSuffix(line, "=") })
	for _, o := range spec.Options() {
		// The others are said in words: they follow the test or the adapter.
		if _, err := spec.Parse(spec.Values{o.Name: o.Default}); err == nil && !strings.Contains(o.Default, " ") {
			lines = append(lines, "option "+o.Name+" = "+o.Default)
		}
	}
	contract.Check(t, contract.Default, lines)
}

func TestAFullConfigurationKeepsItsMeaning(t *testing.T) {
	c, err := config.Parse("/etc/fabric_exporter/config.yml", fixture(t, "config/full.yml"))
	if err != nil {
		t.Fatalf("a file that an earlier release took is refused: %v", err)
	}
	now := settings(t, inEffect(t, c))
	for _, then := range settings(t, recorded(t, "config/in-effect.yml", func() []byte { return inEffect(t, c) })) {
		if !slices.Contains(now, then) {
			t.Errorf("the file no longer gives %s", then)
		}
	}
}

func TestTheFullConfigurationUsesEveryKey(t *testing.T) {
	used := strings.Join(settings(t, fixture(t, "config/full.yml")), "\n")
	for _, key := range keysUnder() {
		pattern := regexp.MustCompile(`(?m)^` + strings.ReplaceAll(regexp.QuoteMeta(key), anyName, `[^.]+`) + `[. ]`)
		// The keys under http_client are Prometheus's, and many exclude each other.
		if !strings.HasPrefix(key, "http_client.") && !pattern.MatchString(used) {
			t.Errorf("add %s to testdata/config/full.yml, and change nothing that is there", key)
		}
	}
}
