## fabric_exporter's configuration. Every host can have the same file, and an upgrade never overwrites it.
## Apply a change with "systemctl reload fabric_exporter". Every key is optional: see configure.md in
## /usr/share/doc/fabric_exporter. Lines with one # are examples.
##
## "fabric_exporter probe" reads this file too, so leave it readable and keep secrets in files of their own.

peers:
  ## Host files, or Prometheus file_sd. They are read again when they change.
  files: [/etc/fabric_exporter/peers/*]
  ## Names and Slurm ranges. A host skips itself.
  #static: ["gpu[001-064]"]
  ## Ping each RDS connection that the kernel has, on its own TOS. The other end needs no exporter.
  #rds_connections: true
  ## How many peers each port probes.
  #fanout: 8

## Whom this host may probe and answer, besides loopback, its own subnets and the listed peers.
#allow: [10.20.0.0/16]

## Which ports belong together, where their addresses do not tell.
#rails:
#  r0: {subnets: [10.1.0.0/16]}

## The ports that every host must have. Without it, a port's rate is compared with its peers'.
#expect: {ports: 8, rate: 400Gbit/s, mtu: 4096}

## The site's cable maps: CSV files with the columns host, device, switch and switch_port. See cables.md.
#cables: [/etc/fabric_exporter/cables.csv]

## On routed RoCE, trace each flow's path, so that "fabric_exporter fleet" can name a link between switches. See links.md.
#paths: {trace: true}

## Devices that are never probed from or to.
#exclude_devices: [mlx5_bond_0, mlx5_4/2]

## The TCP ports of tcp and ofi probes. Set them behind a firewall: the default is any free port.
#data_ports: 19880-19911

## Options for every probe that they apply to.
#defaults: {dscp: 26}

## What runs continuously. The default is the first two, and setting modules replaces both.
#modules:
#  ping: {test: ping, interval: 100ms}
#  read_lat: {test: read_lat, interval: 30s}
#  write_bw: {test: write_bw, interval: 10m, min_bandwidth: 90%}

#limits:
#  ## The share of each port's time that bandwidth tests may take.
#  bandwidth_duty: 0.01
#  ## While this file exists, none of them runs.
#  pause_file: /run/fabric_exporter/pause
