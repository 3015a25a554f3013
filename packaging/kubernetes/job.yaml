# A job whose pod starts only if its node's RDMA ports are sound. Copy the init container into your own jobs.
# It asks the node's daemon, which the chart runs on the host's network, and needs no device and no privilege itself.
apiVersion: batch/v1
kind: Job
metadata:
  name: training
spec:
  template:
    spec:
      restartPolicy: Never
      initContainers:
        - name: check-fabric
          image: fabric-exporter # as in the chart's values
          command: [/bin/sh, -c]
          # Only exit code 1 means that this node is at fault. With 2, as when its daemon is down, the job starts.
          args:
            - fabric_exporter check --self --host.name="$NODE_IP" "$NODE_IP"; [ $? -ne 1 ]
          env:
            - name: NODE_IP
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
          # kubectl describe pod then shows the port and its fault.
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            capabilities: {drop: [ALL]}
      containers:
        - name: train
          image: your-image
