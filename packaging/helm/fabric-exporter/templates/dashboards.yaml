{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/grafana/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "fabric-exporter.fullname" $ }}-{{ base $path | trimSuffix ".json" | replace "_" "-" }}
  namespace: {{ $.Values.dashboards.namespace | default $.Release.Namespace | quote }}
  labels: {{- include "fabric-exporter.labels" (list $ $.Values.dashboards.labels) | nindent 4 }}
  {{- with $.Values.dashboards.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{- /* Grafana's sidecar puts every chart's files into one folder. */}}
  fabric-{{ base $path | trimPrefix "fabric-" }}: {{ $.Files.Get $path | toJson }}
{{- else }}
{{- fail "files/grafana holds no dashboards: install the chart from a whole checkout, or from a release" }}
{{- end }}
{{- end }}
