# Every key, for a test to parse: no daemon runs with it. Add new keys, and change nothing that is here.
peers:
  static: [gpu001, "gpu[002-004,010]", "r[1-2]n[01-02]:9000", "[2001:db8::1]:9000"]
  files: [/etc/fabric_exporter/peers/*.json, hosts]
  port: 19879
  dns: [fabric.example, "fabric.example:9000", _fabric._tcp.example]
  http: ["https://inventory.example/sd"]
  rds_connections: true
  fanout: 4
allow: [192.0.2.0/24, 198.51.100.7, "2001:db8::/32"]
allow_local_subnets: false
allow_gpu: true
rails:
  r0: {subnets: [192.0.2.0/25]}
  r1: {devices: [mlx5_1, mlx4_0/2], subnets: 198.51.100.0/24}
exclude_devices: [mlx5_bond_*]
data_ports: 19880-19911

defaults:
  test: send_lat
  transport: rc
  size: 1KiB
  iterations: 500
  duration: 200ms
  timeout: 20s
  depth: 16
  bidirectional: false
  verify: true
  socket_buffer: 4MiB
  cpu: 1
  peer_cpu: 2
  max_rtt: 50us
  min_bandwidth: 385Gbit/s
  max_loss: 2%
  device: mlx5_0
  port: 1
  gid_index: 3
  peer_device: mlx5_2
  peer_port: 1
  peer_gid_index: 5
  peer_address: 192.0.2.2
  mtu: 4096
  pkey: 0x8001
  service_level: 3
  dscp: 26
  flow_label: 7
  static_rate: 100Gbit/s
  atomic: fetch_add
  rx_depth: 64
  inline: 0
  outstanding_reads: 4
  qps: 1
  post_list: 1
  cq_moderation: 1
  srq: false
  events: false
  qp_timeout: 12
  retry_count: 5
  rdma_cm: false
  relaxed_ordering: true
  multicast: false
  congest_type: DCQCN
  flows: 8
  clock: auto
  tos: 2
  rds_transport: rdma
  source: 192.0.2.1
  ack_size: 128
  tasks: 2
  one_way: false
  rdma_size: 64KiB
  rdma_vectors: 1
  rdma_mode: readwrite
  rdma_fence: true
  rdma_use_once: true
  rdma_cache_mrs: false
  rdma_get_mr: false
  provider: verbs
  tagged: false
  endpoint: msg
  domain: eth0
  peer_domain: eth1
  reversed: false
  gpu: nearest
  peer_gpu: "0000:3b:00.0"
  gpu_registration: dmabuf

modules:
  ping: &ping {test: ping, transport: ud, interval: 100ms, flows: 32, clock: software, max_loss: 0.005}
  storage_ping: {<<: *ping, service_level: 4, match: {role: [storage, backup], rack: r1}}
  read_lat: {interval: 30s, iterations: 100, max_rtt: 10us, outstanding_reads: 1, events: true, rdma_cm: true}
  rdm: {test: send_bw, transport: ofi, endpoint: rdm, tagged: true, domain: eth2, peer_domain: eth3}
  gpu: {test: write_bw, transport: rc, verify: false, reversed: true, gpu: 1, peer_gpu: 2, gpu_registration: peermem}
  write_bw:
    test: write_bw
    interval: 10m
    size: 1MiB
    duration: 1s
    timeout: 10s
    depth: 64
    bidirectional: true
    verify: false
    cpu: 3
    peer_cpu: 8
    min_bandwidth: 90%
    device: mlx5_1
    port: 1
    gid_index: 1
    peer_device: mlx4_0
    peer_port: 2
    peer_gid_index: 1
    mtu: 1KiB
    pkey: 0xffff
    dscp: 10
    flow_label: 1000
    static_rate: 25Gbit/s
    qps: 4
    post_list: 8
    cq_moderation: 8
    qp_timeout: 18
    retry_count: 7
    congest_type: LDCP
  strict_order: {test: write_bw, relaxed_ordering: false}
  shared_queue: {test: send_bw, size: 64, srq: true, rx_depth: 1024, inline: 64}
  multicast: {test: send_lat, transport: ud, multicast: true}
  swap: {test: atomic_lat, atomic: cmp_swap}
  stress:
    transport: rds
    tos: 4
    rds_transport: rdma
    source: 198.51.100.1
    peer_address: 198.51.100.7
    ack_size: 256B
    tasks: 4
    one_way: true
    rdma_size: 128k
    rdma_vectors: 2
    rdma_mode: write
    rdma_fence: false
    rdma_use_once: false
    rdma_cache_mrs: true
    rdma_get_mr: true
  libfabric: {test: send_bw, transport: ofi, provider: tcp, tagged: true, min_bandwidth: 48GB/s}
  control: {test: send_bw, transport: tcp, socket_buffer: 1MiB}
  rds_connections: {test: ping, transport: rds, interval: 5s}

limits:
  max_duration: 1m
  bandwidth_duty: 0.02
  bandwidth_burst: 2m
  max_port_load: 10%
  max_sessions: 16
  max_pollers: 4
  cpus: 0-3,8
  max_memory: 1GiB
  pause_file: /run/jobs/pause

http_client:
  tls_config: {ca_file: ca.pem, cert_file: host.pem, key_file: host.key, server_name: fabric.example, insecure_skip_verify: false, min_version: TLS13}
  basic_auth: {username: fabric, password_file: password}
  http_headers: {X-Fleet: {values: [one]}}
  enable_http2: false
  follow_redirects: false

expect:
  - {ports: 8, rate: 400Gbit/s, mtu: 4096, match: {role: gpu}}

cables: [/etc/fabric_exporter/cables.csv, storage.csv]
max_bit_error_rate: 1e-6
paths: {trace: true, interval: 2s}
