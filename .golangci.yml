version: "2"
run:
  build-tags: [lab]
  timeout: 10m
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    # The import rules of docs/architecture.md. With "lax", the longer of two matching prefixes decides.
    depguard:
      rules:
        leaves:
          files: ["${base-path}/probe/spec/**", "${base-path}/rdsinfo/**", "${base-path}/internal/{atomicfile,sys,glob,hostlabels,lean,logqueue,netif,printable,rdmares,sysfs,mesh/graph}/**", "${base-path}/probe/internal/{payload,stall}/**", "!$test"]
          deny:
            - pkg: github.com/fabric-exporter/fabric_exporter
              desc: a leaf imports nothing else of this module
        probe:
          files: ["${base-path}/probe/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/fabric-exporter/fabric_exporter/probe
            - github.com/fabric-exporter/fabric_exporter/rdsinfo
            - github.com/fabric-exporter/fabric_exporter/internal/allow
            - github.com/fabric-exporter/fabric_exporter/internal/fabric
            - github.com/fabric-exporter/fabric_exporter/internal/glob
            - github.com/fabric-exporter/fabric_exporter/internal/host
            - github.com/fabric-exporter/fabric_exporter/internal/netif
            - github.com/fabric-exporter/fabric_exporter/internal/printable
            - github.com/fabric-exporter/fabric_exporter/internal/sysfs
          deny:
            - pkg: github.com/fabric-exporter/fabric_exporter
              desc: probe knows nothing of what calls it
        sys:
          files: ["${base-path}/probe/internal/sys/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/fabric-exporter/fabric_exporter/probe/internal/sys
            - github.com/fabric-exporter/fabric_exporter/probe/internal/payload
            - github.com/fabric-exporter/fabric_exporter/probe/spec
          deny:
            - pkg: github.com/fabric-exporter/fabric_exporter/probe
              desc: sys wraps C and the kernel, and knows nothing of sessions or devices
        sessions:
          files: ["${base-path}/probe/internal/{admit,control,session}/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/fabric-exporter/fabric_exporter/probe/internal/admit
            - github.com/fabric-exporter/fabric_exporter/probe/internal/control
            - github.com/fabric-exporter/fabric_exporter/probe/internal/failures
            - github.com/fabric-exporter/fabric_exporter/probe/internal/payload
            - github.com/fabric-exporter/fabric_exporter/probe/internal/stall
            - github.com/fabric-exporter/fabric_exporter/probe/spec
          deny:
            - pkg: github.com/fabric-exporter/fabric_exporter/probe
              desc: sessions meet a transport only through the Transport interface
        transports:
          files: ["${base-path}/probe/internal/**", "!$test"]
          deny:
            - pkg: github.com/fabric-exporter/fabric_exporter/probe/internal/transport/
              desc: &transports only package probe imports a transport or a pinger; what they share lies beside them
            - pkg: github.com/fabric-exporter/fabric_exporter/probe/internal/ping/
              desc: *transports
        no-metrics:
          files: ["${base-path}/probe/**", "${base-path}/rdsinfo/**", "${base-path}/internal/{allow,cablemap,cables,config,fabric,host,inventory,netif,nic,rdmares,subnet,sysfs}/**"]
          deny:
            - pkg: github.com/prometheus/client_golang
              desc: values become metrics in collector
        host:
          files: ["${base-path}/internal/host/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/fabric-exporter/fabric_exporter/internal/sysfs
            - github.com/fabric-exporter/fabric_exporter/probe/spec
          deny:
            - pkg: github.com/fabric-exporter/fabric_exporter
              desc: the host's inventory knows none of its readers
        fabric:
          files: ["${base-path}/internal/fabric/**", "!$test"]
          list-mode: strict
          allow: [cmp, errors, fmt, maps, math, net/netip, slices, strings, sync, time, unicode, context,
            github.com/fabric-exporter/fabric_exporter/internal/fabric, github.com/fabric-exporter/fabric_exporter/probe/spec]
        config:
          files: ["${base-path}/internal/config/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/fabric-exporter/fabric_exporter/internal/fabric
            - github.com/fabric-exporter/fabric_exporter/internal/hostlist
            - github.com/fabric-exporter/fabric_exporter/internal/printable
            - github.com/fabric-exporter/fabric_exporter/probe/spec
          deny:
            - pkg: github.com/fabric-exporter/fabric_exporter
              desc: config only turns a file into values
        collector:
          files: ["${base-path}/collector/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/fabric-exporter/fabric_exporter/internal/fabric
            - github.com/fabric-exporter/fabric_exporter/internal/host
            - github.com/fabric-exporter/fabric_exporter/internal/maintenance
            - github.com/fabric-exporter/fabric_exporter/internal/nic
            - github.com/fabric-exporter/fabric_exporter/internal/phrase
            - github.com/fabric-exporter/fabric_exporter/internal/rdmares
            - github.com/fabric-exporter/fabric_exporter/internal/sysfs
          deny:
            - pkg: github.com/fabric-exporter/fabric_exporter/internal
              desc: collector turns values into metrics, and drives nothing
        mesh:
          files: ["${base-path}/internal/mesh/**", "!$test"]
          deny:
            - pkg: github.com/fabric-exporter/fabric_exporter/internal/web
              desc: &mesh the mesh runs without HTTP routes or a terminal
            - pkg: github.com/fabric-exporter/fabric_exporter/internal/cli
              desc: *mesh
        commands:
          files: ["$all", "!${base-path}/cmd/**", "!${base-path}/test/**", "!$test"]
          deny:
            - pkg: github.com/fabric-exporter/fabric_exporter/internal/daemon
              desc: &commands only cmd starts a command
            - pkg: github.com/fabric-exporter/fabric_exporter/internal/doctor
              desc: *commands
        c-and-unsafe:
          files: ["$all", "!${base-path}/probe/internal/sys/**", "!${base-path}/internal/sys/**", "!${base-path}/test/standin/**", "!$test"]
          deny:
            - pkg: unsafe # which is also how a linter sees import "C"
              desc: C and unsafe stay in the two sys folders and the stand-in device
        test-beds:
          files: ["$all", "!${base-path}/test/**", "!${base-path}/probe/internal/transporttest/**", "!$test"]
          deny:
            - pkg: github.com/fabric-exporter/fabric_exporter/test
              desc: &test-beds no test bed is part of the product
            - pkg: github.com/fabric-exporter/fabric_exporter/probe/internal/transporttest
              desc: *test-beds
            - pkg: github.com/fabric-exporter/fabric_exporter/probe/internal/sys/rdssock/rdsfake
              desc: *test-beds
            - pkg: github.com/fabric-exporter/fabric_exporter/internal/sysfs/sysfstest
              desc: *test-beds
  exclusions:
    presets: [std-error-handling, common-false-positives]
formatters:
  enable: [gofmt, goimports]
