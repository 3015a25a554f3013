{{- if .Values.fleet.enabled }}
{{- $fleet := .Values.fleet }}
{{- $name := printf "%s-fleet" (include "fabric-exporter.fullname" . | trunc 57 | trimSuffix "-") }}
{{- /* Its pods must not match the daemons' selector, or they would be in the peer list. */}}
{{- $selector := dict "app.kubernetes.io/name" (printf "%s-fleet" .Chart.Name) "app.kubernetes.io/instance" .Release.Name }}
{{- $labels := include "fabric-exporter.labels" (list . $selector) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
data:
  config.yml: {{ include "fabric-exporter.config" . | quote }}
  {{- with $fleet.routers }}
  routers.csv: {{ quote . }}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ $fleet.replicas }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        checksum/config: {{ include "fabric-exporter.config" . | sha256sum | quote }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key, $value := merge (pick $fleet "nodeSelector" "tolerations") (pick .Values "imagePullSecrets") }}
      {{- with $value }}{{ toYaml (dict $key .) | nindent 6 }}{{ end }}
      {{- end }}
      containers:
        - name: fleet
          image: {{ include "fabric-exporter.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - fleet
            - --config.file=/etc/fabric_exporter/config.yml
            - --web.listen-address=:{{ $fleet.port }}
            {{- if $fleet.routers }}
            - --routers.file=/etc/fabric_exporter/routers.csv
            {{- end }}
            {{- with $fleet.extraArgs }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - name: fleet
              containerPort: {{ $fleet.port }}
          {{- with $fleet.readinessProbe }}
          readinessProbe: {{- toYaml . | nindent 12 }}
          {{- end }}
          resources: {{- toYaml $fleet.resources | nindent 12 }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/fabric_exporter, readOnly: true}
            {{- with $fleet.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: config
          configMap:
            name: {{ $name }}
        {{- with $fleet.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector: {{- toYaml $selector | nindent 4 }}
  ports:
    - name: fleet
      port: {{ $fleet.port }}
      targetPort: fleet
{{- if .Values.podMonitor.enabled }}
{{- $endpoint := mergeOverwrite (dict "port" "fleet") (deepCopy ($fleet.endpoint | default dict)) }}
{{- $job := dict "action" "replace" "replacement" "fabric_fleet" "targetLabel" "job" }}
{{- $_ := set $endpoint "relabelings" (prepend ($endpoint.relabelings | default list) $job) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fabric-exporter.labels" (list . $selector .Values.podMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  podMetricsEndpoints: {{- toYaml (list $endpoint) | nindent 4 }}
{{- end }}
{{- end }}
