apiVersion: v1
kind: Service
metadata:
  name: {{ include "fabric-exporter.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fabric-exporter.labels" (list .) | nindent 4 }}
spec:
  clusterIP: None
  # A sick node must stay in the peer list, or nobody would probe it.
  publishNotReadyAddresses: true
  selector: {{- include "fabric-exporter.podSelector" . | nindent 4 }}
  ports:
    - name: fabric
      port: {{ .Values.port }}
      targetPort: fabric
