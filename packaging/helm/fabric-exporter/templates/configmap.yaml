apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "fabric-exporter.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fabric-exporter.labels" (list .) | nindent 4 }}
data:
  config.yml: |
    {{- include "fabric-exporter.config" . | nindent 4 }}
