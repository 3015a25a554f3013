package chart_test

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	monitoringv1 "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1"
	corev1 "k8s.io/api/core/v1"
)

func TestTheFleetCommandHasADeploymentOfItsOwn(t *testing.T) {
	const name = "fabric-exporter-fleet"
	r := render(t, `
config: {paths: {trace: true}}
podMonitor: {enabled: true}
fleet: {enabled: true, replicas: 2, routers: "address,switch\n192.0.2.1,leaf1\n", extraArgs: [--rail=r0]}`)
	deployment := only(t, r.deployments)
	pod, container := deployment.Spec.Template, only(t, deployment.Spec.Template.Spec.Containers)
	selects := func(selector map[string]string) bool {
		for label, value := range selector {
			if pod.Labels[label] != value {
				return false
			}
		}
		return true
	}
	services := slices.DeleteFunc(r.services, func(s corev1.Service) bool { return !selects(s.Spec.Selector) })
	monitors := slices.DeleteFunc(r.monitors, func(m monitoringv1.PodMonitor) bool { return !selects(m.Spec.Selector.MatchLabels) })
	endpoint := only(t, only(t, monitors).Spec.PodMetricsEndpoints)
	expect(t, map[string]bool{
		"it is off by default":                len(render(t, "").deployments) == 0,
		"it has its replicas":                 *deployment.Spec.Replicas == 2,
		"its pods are not in the peer list":   only(t, services).Name == name,
		"it is scraped as a job of its own":   *endpoint.Port == only(t, container.Ports).Name && *only(t, endpoint.RelabelConfigs).Replacement == "fabric_fleet",
		"it has no rights":                    !pod.Spec.HostNetwork && only(t, container.SecurityContext.Capabilities.Drop) == "ALL" && container.SecurityContext.Privileged == nil,
		"it has the daemons' configuration":   r.configMaps[name].Data["config.yml"] == strings.TrimSpace(r.configMaps["fabric-exporter"].Data["config.yml"]),
		"it is given the names and the flags": slices.Contains(container.Args, "--routers.file=/etc/fabric_exporter/routers.csv") && slices.Contains(container.Args, "--rail=r0"),
	})

	// The program takes the flags and the files.
	dir, args := t.TempDir(), []string{"run", "./cmd/fabric_exporter"}
	for file, text := range r.configMaps[name].Data {
		must(t, os.WriteFile(filepath.Join(dir, file), []byte(text), 0o600))
	}
	for _, arg := range container.Args {
		args = append(args, strings.Replace(arg, "/etc/fabric_exporter", dir, 1))
	}
	_, err := run(cmp.Or(os.Getenv("GO"), "go"), append(args, "--config.check")...)
	must(t, err)
}
