package chart_test

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	monitoringv1 "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"
)

// checkPod wants a pod that can start, find its peers and be found. It returns the daemon's configuration,
// and the host's folder at each mount point.
func checkPod(t *testing.T, r release, pod corev1.PodSpec) (config string, hostPaths map[string]string) {
	t.Helper()
	container, service := only(t, pod.Containers), only(t, r.services)
	hostPaths = map[string]string{}
	for _, mount := range container.VolumeMounts {
		i := slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
		switch {
		case i < 0:
			t.Fatalf("there is no volume %s", mount.Name)
		case pod.Volumes[i].HostPath != nil:
			hostPaths[mount.MountPath] = pod.Volumes[i].HostPath.Path
		case slices.Contains(container.Args, "--config.file="+mount.MountPath+"/config.yml"):
			config = r.configMaps[pod.Volumes[i].ConfigMap.Name].Data["config.yml"]
		}
	}
	port, servicePort := only(t, container.Ports), only(t, service.Spec.Ports)
	expect(t, map[string]bool{
		"the host's network, with the cluster's DNS": pod.HostNetwork && pod.DNSPolicy == corev1.DNSClusterFirstWithHostNet,
		"the node's name": slices.Contains(container.Args, "--host.name=$("+container.Env[0].Name+")") &&
			container.Env[0].ValueFrom.FieldRef.FieldPath == "spec.nodeName",
		"a headless Service that lists unready pods": service.Spec.ClusterIP == corev1.ClusterIPNone && service.Spec.PublishNotReadyAddresses,
		"the Service leads to the daemon's port":     servicePort.Port == port.ContainerPort && servicePort.TargetPort.StrVal == port.Name,
		"the Service is among the peers":             strings.Contains(config, "- "+service.Name+".monitoring.svc:"),
		"no CPU limit":                               container.Resources.Limits.Cpu().IsZero(),
		"a command that the image has": len(container.Command) == 0 ||
			strings.Contains(read(t, root+"/packaging/container/Containerfile"), "cap_ipc_lock=ep "+container.Command[0]+"\n"),
	})

	args := []string{"run", "./cmd/fabric_exporter", "--config.check"}
	for _, arg := range container.Args {
		args = append(args, strings.Replace(arg, "/etc/fabric_exporter/config.yml", file(t, config), 1))
	}
	_, err := run(cmp.Or(os.Getenv("GO"), "go"), args...)
	must(t, err)
	return config, hostPaths
}

func TestDefaults(t *testing.T) {
	r := render(t, "")
	daemonSet := only(t, r.daemonSets)
	pod, podLabels := daemonSet.Spec.Template.Spec, labels.Set(daemonSet.Spec.Template.Labels)
	_, hostPaths := checkPod(t, r, pod)
	container := pod.Containers[0]
	expect(t, map[string]bool{
		"the pause file and the devices": maps.Equal(hostPaths, map[string]string{"/run/fabric_exporter": "/run/fabric_exporter", "/dev/infiniband": "/dev/infiniband"}),
		"privileged, and not root":       *container.SecurityContext.Privileged && *pod.SecurityContext.RunAsNonRoot,
		"probes":                         container.LivenessProbe.HTTPGet.Path == "/-/healthy" && container.ReadinessProbe.HTTPGet.Path == "/-/ready",
		"the Service selects the pods":   labels.SelectorFromSet(r.services[0].Spec.Selector).Matches(podLabels),
		"the DaemonSet selects the pods": labels.SelectorFromSet(daemonSet.Spec.Selector.MatchLabels).Matches(podLabels),
		"nothing optional":               len(r.monitors)+len(r.rules) == 0 && len(r.configMaps) == 1,
	})
}

func TestDevicePluginAndOwnSettings(t *testing.T) {
	r := render(t, `
port: 9999
rdma: {resource: rdma/hca}
config:
  peers: {dns: other.example, fanout: 4}
  modules: {write_bw: {interval: 10m, min_bandwidth: 90%}}
  limits: {pause_file: /pause/now, max_memory: 134217728}
livenessProbe: {httpGet: null, tcpSocket: {port: fabric}}
podLabels: {team: hpc, app.kubernetes.io/name: other}
podAnnotations: {a: b}
priorityClassName: system-node-critical
imagePullSecrets: [{name: pull}]
extraArgs: [--no-collector.rds]
extraEnv: [{name: A, value: b}]
maintenanceHostPath: /srv/state
extraVolumes: [{name: tls, secret: {secretName: tls}}]
extraVolumeMounts: [{name: tls, mountPath: /tls}]
`)
	template := only(t, r.daemonSets).Spec.Template
	config, hostPaths := checkPod(t, r, template.Spec)
	container := template.Spec.Containers[0]
	security := container.SecurityContext
	expect(t, map[string]bool{
		"only two folders from the host":    maps.Equal(hostPaths, map[string]string{"/pause": "/run/fabric_exporter", "/var/lib/fabric_exporter": "/srv/state"}),
		"the resource beside the limits":    container.Resources.Limits.Name("rdma/hca", "").Value() == 1 && !container.Resources.Limits.Memory().IsZero(),
		"IPC_LOCK and no more":              security.Privileged == nil && only(t, security.Capabilities.Add) == "IPC_LOCK" && only(t, security.Capabilities.Drop) == "ALL",
		"both sources of peers":             strings.Contains(config, "- other.example\n") && strings.Contains(config, ".svc:9999\n"),
		"the port":                          slices.Contains(container.Args, "--web.listen-address=:9999"),
		"one kind of liveness probe":        container.LivenessProbe.HTTPGet == nil && container.LivenessProbe.TCPSocket != nil,
		"labels that keep the selector":     template.Labels["team"] == "hpc" && template.Labels["app.kubernetes.io/name"] == "fabric-exporter",
		"a restart for a new configuration": template.Annotations["checksum/config"] != only(t, render(t, "").daemonSets).Spec.Template.Annotations["checksum/config"],
	})
}

func TestMonitoringObjectsHoldTheShippedFiles(t *testing.T) {
	r := render(t, "{podMonitor: {enabled: true}, prometheusRule: {enabled: true, exporterSeverity: info, labels: {release: kps}}, dashboards: {enabled: true}}")
	var groups []monitoringv1.RuleGroup
	files, _ := filepath.Glob(root + "/dashboards/prometheus/*.yml")
	for _, path := range files {
		var spec monitoringv1.PrometheusRuleSpec
		must(t, yaml.Unmarshal([]byte(read(t, path)), &spec))
		groups = append(groups, spec.Groups...)
	}
	var shipped, rendered []string
	files, _ = filepath.Glob(root + "/dashboards/grafana/*.json")
	for _, path := range files {
		shipped = append(shipped, read(t, path))
	}
	for _, configMap := range r.configMaps {
		if configMap.Labels["grafana_dashboard"] == "1" {
			rendered = slices.AppendSeq(rendered, maps.Values(configMap.Data))
		}
	}
	slices.Sort(shipped)
	slices.Sort(rendered)
	monitor, rule, template := only(t, r.monitors), only(t, r.rules), only(t, r.daemonSets).Spec.Template
	expect(t, map[string]bool{
		"every rule, unchanged":         len(groups) > 0 && reflect.DeepEqual(groups, rule.Spec.Groups),
		"the rule's label":              rule.Labels["release"] == "kps",
		"every dashboard, unchanged":    len(shipped) > 0 && slices.Equal(shipped, rendered),
		"the monitor selects the pods":  labels.SelectorFromSet(monitor.Spec.Selector.MatchLabels).Matches(labels.Set(template.Labels)),
		"the monitor scrapes that port": *only(t, monitor.Spec.PodMetricsEndpoints).Port == template.Spec.Containers[0].Ports[0].Name,
	})
}

func TestSidecar(t *testing.T) {
	r := render(t, read(t, root+"/packaging/helm/sidecar/fabric-exporter.yaml")+"podMonitor: {enabled: true}\n")
	// node_exporter's chart copies these values into its pod.
	values := decode[struct {
		HostNetwork  bool               `json:"hostNetwork"`
		DNSPolicy    corev1.DNSPolicy   `json:"dnsPolicy"`
		Sidecars     []corev1.Container `json:"sidecars"`
		ExtraVolumes []corev1.Volume    `json:"extraVolumes"`
	}](t, read(t, root+"/packaging/helm/sidecar/node-exporter.yaml"))
	_, hostPaths := checkPod(t, r, corev1.PodSpec{HostNetwork: values.HostNetwork, DNSPolicy: values.DNSPolicy, Containers: values.Sidecars, Volumes: values.ExtraVolumes})
	theirs := map[string]string{"app.kubernetes.io/name": "prometheus-node-exporter"}
	expect(t, map[string]bool{
		"no pods of its own":             len(r.daemonSets) == 0,
		"the pause file and the devices": len(hostPaths) == 2,
		"node_exporter's pods":           maps.Equal(r.services[0].Spec.Selector, theirs) && maps.Equal(only(t, r.monitors).Spec.Selector.MatchLabels, theirs),
	})
}

func TestBadValuesAreRefused(t *testing.T) {
	for values, want := range map[string]string{
		"podmonitor: {enabled: true}":           "podmonitor",
		"rdma: {resources: rdma/hca}":           "resources",
		"port: 80":                              "port",
		"config: {limits: {pause_file: pause}}": "absolute",
	} {
		if _, err := helm(t, values, "template"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want an error about %s, got %v", values, want, err)
		}
	}
}

func TestThePodLeavesWhileTheDriverIsReloaded(t *testing.T) {
	const own = `affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
  {matchExpressions: [{key: a, operator: Exists}]}, {matchExpressions: [{key: b, operator: Exists}]}]}}}`
	driverReady := corev1.NodeSelectorRequirement{Key: "network.nvidia.com/operator.mofed.wait", Operator: corev1.NodeSelectorOpNotIn, Values: []string{"true"}}
	term := func(all ...corev1.NodeSelectorRequirement) corev1.NodeSelectorTerm {
		return corev1.NodeSelectorTerm{MatchExpressions: append(all, driverReady)}
	}
	exists := func(key string) corev1.NodeSelectorRequirement {
		return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpExists}
	}
	for values, want := range map[string][]corev1.NodeSelectorTerm{"": {term()}, own: {term(exists("a")), term(exists("b"))}} {
		affinity := only(t, render(t, values).daemonSets).Spec.Template.Spec.Affinity
		if affinity == nil || !reflect.DeepEqual(affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms, want) {
			t.Errorf("with %q: %v", values, affinity)
		}
	}
}

func TestThePodMonitorOffersBothProfiles(t *testing.T) {
	for profile, want := range map[string][]string{"full": nil, "lean": {"lean"}} {
		r := render(t, "podMonitor: {enabled: true, profile: "+profile+"}")
		if got := only(t, only(t, r.monitors).Spec.PodMetricsEndpoints).Params["profile"]; !slices.Equal(got, want) {
			t.Errorf("%s: the parameter is %q", profile, got)
		}
	}
}

// kube-prometheus-stack inhibits every alert whose severity is info.
func TestNoAlertHasTheSeverityInfo(t *testing.T) {
	severities := map[string]string{}
	for _, group := range only(t, render(t, "prometheusRule: {enabled: true}").rules).Spec.Groups {
		for _, rule := range group.Rules {
			severities[rule.Alert] = rule.Labels["severity"]
		}
	}
	expect(t, map[string]bool{
		"none is info":          !slices.Contains(slices.Collect(maps.Values(severities)), "info"),
		"a blind fleet warns":   severities["FabricExporterDown"] == "warning" && severities["FabricNothingProbed"] == "warning",
		"an outage is critical": severities["FabricPortDown"] == "critical",
	})
}

func TestTheInventorySidecarHasOnlyTheRightsThatItNeeds(t *testing.T) {
	for values, want := range map[string]string{
		"inventory: {enabled: true}": "[NET_ADMIN] 1 [--no-lldp --no-infiniband --no-acs]",
		"inventory: {enabled: true, modules: false, acs: true, lldpSocketHostPath: /run/lldpd/lldpd.socket}": "[SYS_ADMIN DAC_OVERRIDE] 2 [--lldp.socket=/run/lldpd.socket --no-infiniband --no-modules]",
		"inventory: {enabled: true, infiniband: true, modules: false}\nrdma: {resource: rdma/hca}":           "[] 1 [--no-lldp --no-modules --no-acs] rdma/hca",
		"inventory: {enabled: true, infiniband: true}":                                                       "privileged 2 [--no-lldp --no-acs]",
	} {
		r := render(t, values)
		pod := only(t, r.daemonSets).Spec.Template.Spec
		daemon, sidecar := pod.Containers[0], only(t, pod.Containers[1:])
		got := "privileged"
		if security := sidecar.SecurityContext; security.Privileged == nil && only(t, security.Capabilities.Drop) == "ALL" {
			got = fmt.Sprint(security.Capabilities.Add)
		}
		if got += fmt.Sprint(" ", len(sidecar.VolumeMounts), " ", sidecar.Args[3:]); sidecar.Resources.Limits.Name("rdma/hca", "").Value() == 1 {
			got += " rdma/hca"
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", values, got, want)
		}
		for _, mount := range sidecar.VolumeMounts {
			if !slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name }) {
				t.Errorf("%s: there is no volume %s", values, mount.Name)
			}
		}
		without := only(t, render(t, strings.Replace(values, "enabled: true", "enabled: false", 1)).daemonSets).Spec.Template.Spec
		expect(t, map[string]bool{
			"the daemon reads what the sidecar writes": slices.Contains(daemon.Args, sidecar.Args[2]) &&
				slices.ContainsFunc(daemon.VolumeMounts, func(m corev1.VolumeMount) bool {
					return m.Name == sidecar.VolumeMounts[0].Name && m.MountPath == sidecar.VolumeMounts[0].MountPath && m.ReadOnly
				}),
			"the daemon gains no right": reflect.DeepEqual(daemon.SecurityContext, only(t, without.Containers).SecurityContext),
		})
		// The program takes the flags, on a host without adapters.
		args := slices.Concat([]string{"run", "./cmd/fabric_exporter", "inventory", "--json", "--path.sysfs", t.TempDir()}, sidecar.Args[2:])
		_, err := run(cmp.Or(os.Getenv("GO"), "go"), args...)
		must(t, err)
	}
}
