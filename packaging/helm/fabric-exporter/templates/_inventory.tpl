{{/* The sidecar that writes the inventory file. */}}
{{- define "fabric-exporter.inventory" -}}
{{- $own := .Values.inventory -}}
{{- $lldp := not (empty $own.lldpSocketHostPath) -}}
{{- $hostDevices := and $own.infiniband (not .Values.rdma.resource) -}}
{{- $resources := deepCopy ($own.resources | default dict) -}}
{{- if and $own.infiniband .Values.rdma.resource -}}
{{- $resources = mergeOverwrite $resources (dict "limits" (dict .Values.rdma.resource .Values.rdma.count)) -}}
{{- end -}}
{{- $capabilities := compact (list (ternary "NET_ADMIN" "" $own.modules) (ternary "SYS_ADMIN" "" $own.acs) (ternary "DAC_OVERRIDE" "" $lldp)) -}}
- name: inventory
  image: {{ include "fabric-exporter.image" . }}
  imagePullPolicy: {{ .Values.image.pullPolicy }}
  args:
    - inventory
    - --every=1m
    - --inventory.file=/run/inventory/inventory.json
    - {{ ternary "--lldp.socket=/run/lldpd.socket" "--no-lldp" $lldp }}
    {{- range list "infiniband" "modules" "acs" }}
    {{- if not (get $own .) }}
    - --no-{{ . }}
    {{- end }}
    {{- end }}
  resources: {{- toYaml $resources | nindent 4 }}
  securityContext:
    readOnlyRootFilesystem: true
    runAsNonRoot: false
    runAsUser: 0
    {{- if $hostDevices }}
    privileged: true
    {{- else }}
    allowPrivilegeEscalation: false
    capabilities:
      drop: [ALL]
      add: {{ toJson $capabilities }}
    {{- end }}
  volumeMounts:
    - {name: inventory, mountPath: /run/inventory}
    {{- if $lldp }}
    - {name: lldpd, mountPath: /run/lldpd.socket}
    {{- end }}
    {{- if $hostDevices }}
    - {name: devices, mountPath: /dev/infiniband}
    {{- end }}
{{- end }}
