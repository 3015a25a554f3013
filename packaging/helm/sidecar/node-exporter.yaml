# Values for prometheus-community's prometheus-node-exporter chart. In kube-prometheus-stack, put them
# under the key prometheus-node-exporter. Install fabric-exporter.yaml first, in the same namespace.
hostNetwork: true
dnsPolicy: ClusterFirstWithHostNet

sidecars:
  - name: fabric-exporter
    # Set this to the image that you pushed.
    image: fabric-exporter:0.0.0-dev
    command: [/usr/libexec/ipc-lock/fabric_exporter]
    args:
      - --config.file=/etc/fabric_exporter/config.yml
      - --host.name=$(NODE_NAME)
    env:
      - name: NODE_NAME
        valueFrom:
          fieldRef: {fieldPath: spec.nodeName}
    ports:
      - {name: fabric, containerPort: 19879}
    # There is no readiness probe, since it would decide for node_exporter too.
    livenessProbe:
      httpGet: {path: /-/healthy, port: fabric}
      timeoutSeconds: 5
      failureThreshold: 6
    resources:
      requests: {cpu: 20m, memory: 64Mi}
      limits: {memory: 512Mi}
    # With a device plugin, add its resource to the limits, take out fabric-devices,
    # and replace privileged with capabilities: {drop: [ALL], add: [IPC_LOCK]}.
    securityContext:
      privileged: true
      readOnlyRootFilesystem: true
    volumeMounts:
      - {name: fabric-config, mountPath: /etc/fabric_exporter, readOnly: true}
      - {name: fabric-pause, mountPath: /run/fabric_exporter, readOnly: true}
      - {name: fabric-devices, mountPath: /dev/infiniband}

extraVolumes:
  - name: fabric-config
    configMap: {name: fabric-exporter}
  - name: fabric-pause
    hostPath: {path: /run/fabric_exporter, type: DirectoryOrCreate}
  - name: fabric-devices
    hostPath: {path: /dev/infiniband, type: DirectoryOrCreate}
