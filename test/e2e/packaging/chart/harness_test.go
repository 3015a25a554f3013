// Package chart_test renders the Helm chart and decodes it into Kubernetes' own types.
// It is a module of its own, so that the product does not depend on them.
package chart_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	monitoringv1 "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

const (
	root  = "../../../.."
	chart = "packaging/helm/fabric-exporter"
)

// run runs a program in the repository's root, and returns its standard output.
func run(name string, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = root, &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%s %q: %w\n%s%s", name, args, err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

var helmPath = sync.OnceValues(func() (string, error) { return run("bash", "test/deps/tool.sh", "helm") })

func helm(t *testing.T, values string, args ...string) (string, error) {
	t.Helper()
	path, err := helmPath()
	must(t, err)
	return run(strings.TrimSpace(path), append(args, chart, "--namespace", "monitoring", "--values", file(t, values))...)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func file(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.yml")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

// decode is as strict as the API server: it refuses unknown and repeated keys, and minds their case.
func decode[T any](t *testing.T, document string) T {
	t.Helper()
	var object T
	text, err := yaml.YAMLToJSONStrict([]byte(document))
	must(t, err)
	refused, err := json.UnmarshalStrict(text, &object)
	if err != nil || len(refused) > 0 {
		t.Fatalf("%v %v in:\n%s", err, refused, document)
	}
	return object
}

type release struct {
	daemonSets  []appsv1.DaemonSet
	deployments []appsv1.Deployment
	services    []corev1.Service
	configMaps  map[string]corev1.ConfigMap
	monitors    []monitoringv1.PodMonitor
	rules       []monitoringv1.PrometheusRule
}

// render lints and renders the chart as the release "fabric-exporter".
func render(t *testing.T, values string) release {
	t.Helper()
	_, err := helm(t, values, "lint", "--strict")
	must(t, err)
	manifests, err := helm(t, values, "template", "fabric-exporter")
	must(t, err)
	r := release{configMaps: map[string]corev1.ConfigMap{}}
	for _, document := range strings.Split("\n"+manifests, "\n---\n")[1:] {
		var meta metav1.TypeMeta
		must(t, yaml.Unmarshal([]byte(document), &meta))
		switch kind := meta.APIVersion + " " + meta.Kind; kind {
		case "apps/v1 DaemonSet":
			r.daemonSets = append(r.daemonSets, decode[appsv1.DaemonSet](t, document))
		case "apps/v1 Deployment":
			r.deployments = append(r.deployments, decode[appsv1.Deployment](t, document))
		case "v1 Service":
			r.services = append(r.services, decode[corev1.Service](t, document))
		case "v1 ConfigMap":
			configMap := decode[corev1.ConfigMap](t, document)
			r.configMaps[configMap.Name] = configMap
		case "monitoring.coreos.com/v1 PodMonitor":
			r.monitors = append(r.monitors, decode[monitoringv1.PodMonitor](t, document))
		case "monitoring.coreos.com/v1 PrometheusRule":
			r.rules = append(r.rules, decode[monitoringv1.PrometheusRule](t, document))
		default:
			t.Fatalf("unexpected %s", kind)
		}
	}
	return r
}

func only[T any](t *testing.T, list []T) T {
	t.Helper()
	if len(list) != 1 {
		t.Fatalf("want one, got %+v", list)
	}
	return list[0]
}

// expect reports each claim that does not hold.
func expect(t *testing.T, claims map[string]bool) {
	t.Helper()
	for claim, holds := range claims {
		if !holds {
			t.Errorf("want: %s", claim)
		}
	}
}
