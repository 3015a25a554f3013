# scripts/pack.sh runs nfpm in a folder where install.sh has filled root/.
name: fabric-exporter
arch: ${ARCH}
version: ${VERSION}
version_schema: none
release: "1"
section: net
priority: optional
maintainer: The fabric_exporter authors
homepage: https://github.com/fabric-exporter/fabric_exporter
license: Apache-2.0
description: |-
  Prometheus exporter for InfiniBand, RoCE and RDS fabrics
  It probes its peers, answers their probes, and exports the host's RDMA and
  RDS statistics.

contents:
  - {src: root/usr/bin/fabric_exporter, dst: /usr/bin/fabric_exporter}
  - {dst: /etc/fabric_exporter, type: dir}
  - {dst: /etc/fabric_exporter/peers, type: dir}
  - {src: root/etc/fabric_exporter/config.yml, dst: /etc/fabric_exporter/config.yml, type: config|noreplace}
  - {src: root/etc/default/fabric_exporter, dst: /etc/default/fabric_exporter, type: config|noreplace}
  # Single files, because an rpm must not own the system's folders.
  - {src: root/usr/lib/systemd/system/*, dst: /usr/lib/systemd/system/}
  - {src: root/usr/lib/sysusers.d/*, dst: /usr/lib/sysusers.d/}
  - {src: root/usr/lib/tmpfiles.d/*, dst: /usr/lib/tmpfiles.d/}
  - {src: root/usr/lib/udev/rules.d/*, dst: /usr/lib/udev/rules.d/}
  - {src: root/usr/share/man/man1/*, dst: /usr/share/man/man1/}
  - {src: root/usr/share/bash-completion/completions/*, dst: /usr/share/bash-completion/completions/}
  - {src: root/usr/share/zsh/site-functions/*, dst: /usr/share/zsh/site-functions/, packager: rpm}
  - {src: root/usr/share/zsh/site-functions/*, dst: /usr/share/zsh/vendor-completions/, packager: deb}
  - {src: root/usr/share/fabric_exporter, dst: /usr/share/fabric_exporter, type: tree}
  - {src: root/usr/share/doc/fabric_exporter, dst: /usr/share/doc/fabric_exporter, type: tree}

scripts:
  postinstall: hooks/postinstall
  preremove: hooks/preremove
  postremove: hooks/postremove

rpm:
  buildhost: localhost

# The RDMA libraries are opened at first use, and may come from a vendor's packages.
overrides:
  deb:
    depends: [libc6 (>= 2.28), init-system-helpers, systemd | passwd, procps]
    recommends: [libibverbs1, ibverbs-providers]
    suggests: [libfabric1, lldpd, libibumad3]
  rpm:
    depends: [glibc >= 2.28, systemd]
    recommends: [libibverbs]
    suggests: [libfabric, lldpd, libibumad]
