apiVersion: v2
name: fabric-exporter
description: Prometheus exporter that probes InfiniBand, RoCE and RDS fabrics
type: application
# make dist sets both.
version: 0.0.0-dev
appVersion: 0.0.0-dev
home: https://github.com/fabric-exporter/fabric_exporter
keywords: [prometheus, rdma, infiniband, roce, rds]
