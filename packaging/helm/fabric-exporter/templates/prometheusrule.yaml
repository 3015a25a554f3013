{{- if .Values.prometheusRule.enabled }}
{{- $groups := list }}
{{- range $path, $_ := .Files.Glob "files/prometheus/*.yml" }}
{{- $groups = concat $groups (($.Files.Get $path | fromYaml).groups | default list) }}
{{- end }}
{{- if not $groups }}{{ fail "files/prometheus holds no rules: install the chart from a whole checkout, or from a release" }}{{ end }}
{{- range $groups }}{{ range .rules }}
{{- if and .alert (eq .labels.severity "info") }}{{ $_ := set .labels "severity" $.Values.prometheusRule.exporterSeverity }}{{ end }}
{{- end }}{{ end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "fabric-exporter.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fabric-exporter.labels" (list . .Values.prometheusRule.labels) | nindent 4 }}
spec:
  groups: {{- toYaml $groups | nindent 4 }}
{{- end }}
