- targets: ["gpu[001-002,010]"]
  labels: {rack: r1}
- targets:
    - cell01.example:9000
    - "[2001:db8::1]:9000"
  labels:
    rack: r2
    role: storage
- targets: [192.0.2.7]
