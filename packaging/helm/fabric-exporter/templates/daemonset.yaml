{{- if not .Values.sidecarOf }}
{{- $hostDevices := not .Values.rdma.resource }}
{{- $pauseDir := include "fabric-exporter.pauseDir" . }}
{{- $resources := deepCopy (.Values.resources | default dict) }}
{{- with .Values.rdma.resource }}
{{- $resources = mergeOverwrite $resources (dict "limits" (dict . $.Values.rdma.count)) }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "fabric-exporter.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fabric-exporter.labels" (list .) | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "fabric-exporter.ownSelector" . | nindent 6 }}
  updateStrategy: {{- toYaml .Values.updateStrategy | nindent 4 }}
  template:
    metadata:
      labels: {{- include "fabric-exporter.labels" (list . .Values.podLabels (include "fabric-exporter.ownSelector" . | fromYaml)) | nindent 8 }}
      annotations:
        checksum/config: {{ include "fabric-exporter.config" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with $value }}{{ toYaml (dict $key .) | nindent 6 }}{{ end }}
      {{- end }}
      affinity: {{- include "fabric-exporter.affinity" . | nindent 8 }}
      containers:
        - name: fabric-exporter
          image: {{ include "fabric-exporter.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          {{- if .Values.rdma.ipcLock }}
          command: [/usr/libexec/ipc-lock/fabric_exporter]
          {{- end }}
          args:
            - --config.file=/etc/fabric_exporter/config.yml
            - --host.name=$(NODE_NAME)
            - --web.listen-address=:{{ .Values.port }}
            {{- if .Values.inventory.enabled }}
            - --inventory.file=/run/inventory/inventory.json
            {{- end }}
            {{- with .Values.extraArgs }}{{ toYaml . | nindent 12 }}{{ end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            {{- with .Values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - name: fabric
              containerPort: {{ .Values.port }}
          {{- range $key, $value := pick .Values "livenessProbe" "readinessProbe" }}
          {{- with $value }}{{ toYaml (dict $key .) | nindent 10 }}{{ end }}
          {{- end }}
          resources: {{- toYaml $resources | nindent 12 }}
          securityContext:
            readOnlyRootFilesystem: true
            {{- if $hostDevices }}
            # Only this lets a container open devices that it got from a hostPath.
            privileged: true
            {{- else }}
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              {{- if .Values.rdma.ipcLock }}
              add: [IPC_LOCK]
              {{- end }}
            {{- end }}
          volumeMounts:
            - {name: config, mountPath: /etc/fabric_exporter, readOnly: true}
            {{- with $pauseDir }}
            - {name: pause, mountPath: {{ quote . }}, readOnly: true}
            {{- end }}
            {{- if .Values.maintenanceHostPath }}
            - {name: maintenance, mountPath: /var/lib/fabric_exporter, readOnly: true}
            {{- end }}
            {{- if $hostDevices }}
            - {name: devices, mountPath: /dev/infiniband}
            {{- end }}
            {{- if .Values.inventory.enabled }}
            - {name: inventory, mountPath: /run/inventory, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
        {{- if .Values.inventory.enabled }}{{ include "fabric-exporter.inventory" . | nindent 8 }}{{ end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "fabric-exporter.fullname" . }}
        {{- if $pauseDir }}
        - name: pause
          hostPath: {path: {{ quote .Values.pauseHostPath }}, type: DirectoryOrCreate}
        {{- end }}
        {{- with .Values.maintenanceHostPath }}
        - name: maintenance
          hostPath: {path: {{ quote . }}, type: DirectoryOrCreate}
        {{- end }}
        {{- if $hostDevices }}
        - name: devices
          hostPath: {path: /dev/infiniband, type: DirectoryOrCreate}
        {{- end }}
        {{- if .Values.inventory.enabled }}
        - name: inventory
          emptyDir: {medium: Memory, sizeLimit: 4Mi}
        {{- with .Values.inventory.lldpSocketHostPath }}
        - name: lldpd
          hostPath: {path: {{ quote . }}, type: Socket}
        {{- end }}
        {{- end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
{{- end }}
