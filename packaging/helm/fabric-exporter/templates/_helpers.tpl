{{- define "fabric-exporter.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "fabric-exporter.image" -}}
{{- printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote -}}
{{- end }}

{{- define "fabric-exporter.ownSelector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Selects the pods that run the daemon, whichever chart made them. */}}
{{- define "fabric-exporter.podSelector" -}}
{{- if .Values.sidecarOf }}{{ toYaml .Values.sidecarOf }}{{ else }}{{ include "fabric-exporter.ownSelector" . }}{{ end }}
{{- end }}

{{/* Takes the root context, and further labels that win over the chart's. */}}
{{- define "fabric-exporter.labels" -}}
{{- $root := first . -}}
{{- $labels := include "fabric-exporter.ownSelector" $root | fromYaml -}}
{{- $_ := set $labels "app.kubernetes.io/version" $root.Chart.AppVersion -}}
{{- $_ = set $labels "app.kubernetes.io/managed-by" $root.Release.Service -}}
{{- range rest . }}{{ $labels = mergeOverwrite $labels (. | default dict) }}{{ end -}}
{{- toYaml $labels -}}
{{- end }}

{{- define "fabric-exporter.config" -}}
{{- $config := deepCopy (.Values.config | default dict) -}}
{{- $peers := $config.peers | default dict -}}
{{- $dns := $peers.dns | default list -}}
{{- if kindIs "string" $dns }}{{ $dns = list $dns }}{{ end -}}
{{- $service := printf "%s.%s.svc:%d" (include "fabric-exporter.fullname" .) .Release.Namespace (int .Values.port) -}}
{{- toYaml (set $config "peers" (set $peers "dns" (append $dns $service))) -}}
{{- end }}

{{/* The folder of the pause file in the container, or nothing where the configuration has no such file. */}}
{{- define "fabric-exporter.pauseDir" -}}
{{- with dig "limits" "pause_file" "/run/fabric_exporter/pause" (.Values.config | default dict) -}}
{{- if not (isAbs .) }}{{ fail "config.limits.pause_file must be an absolute path" }}{{ end -}}
{{- dir . -}}
{{- end -}}
{{- end }}

{{/*
The user's affinity, with one more condition in each of its required terms. NVIDIA's network operator sets
this label while its driver pod reloads the modules, which cannot be done while their devices are open.
*/}}
{{- define "fabric-exporter.affinity" -}}
{{- $affinity := deepCopy (.Values.affinity | default dict) }}
{{- $driverReady := dict "key" "network.nvidia.com/operator.mofed.wait" "operator" "NotIn" "values" (list "true") }}
{{- $terms := dig "nodeAffinity" "requiredDuringSchedulingIgnoredDuringExecution" "nodeSelectorTerms" (list dict) $affinity }}
{{- range $term := $terms }}
{{- $_ := set $term "matchExpressions" (append ($term.matchExpressions | default list) $driverReady) }}
{{- end }}
{{- toYaml (mergeOverwrite $affinity (dict "nodeAffinity" (dict "requiredDuringSchedulingIgnoredDuringExecution" (dict "nodeSelectorTerms" $terms)))) }}
{{- end }}
