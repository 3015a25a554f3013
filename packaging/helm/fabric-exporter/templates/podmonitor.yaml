{{- if .Values.podMonitor.enabled }}
{{- $endpoint := mergeOverwrite (dict "port" "fabric") (deepCopy (.Values.podMonitor.endpoint | default dict)) }}
{{- if eq .Values.podMonitor.profile "lean" }}
{{- $_ := set $endpoint "params" (merge (dict "profile" (list "lean")) ($endpoint.params | default dict)) }}
{{- end }}
{{- $relabelings := list
  (dict "action" "replace" "sourceLabels" (list "__meta_kubernetes_pod_node_name") "targetLabel" "instance")
  (dict "action" "replace" "replacement" "fabric_exporter" "targetLabel" "job") }}
{{- $_ := set $endpoint "relabelings" (concat $relabelings ($endpoint.relabelings | default list)) }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "fabric-exporter.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fabric-exporter.labels" (list . .Values.podMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "fabric-exporter.podSelector" . | nindent 6 }}
  podMetricsEndpoints: {{- toYaml (list $endpoint) | nindent 4 }}
{{- end }}
