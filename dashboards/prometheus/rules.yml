# Generated for fabric_exporter by: go generate ./dashboards
groups:
  - name: fabric_exporter.signals
    interval: 10s
    rules:
      - record: fabric:internal:maintenance_deadline
        expr: |-
          max by (peer) (
            fabric_alarm_maintenance > 0
            or on (peer) (last_over_time(fabric:internal:maintenance_deadline[1h]) > time() unless on (peer) fabric_host_probed_peers)
            or on (peer) 0 * (last_over_time(fabric:internal:maintenance_deadline[1h]) > time())
          )
      - record: fabric:internal:maintenance
        expr: |-
          group by (peer) (
            last_over_time(fabric_alarm_maintenance[1m]) == 0 or fabric:internal:maintenance_deadline > time()
          )
      - record: fabric:host:unreachable
        expr: |-
          clamp_max(
            count by (peer) (group by (peer, prober) (fabric_alarm_peer_unreachable))
            / on (peer) max by (peer) (fabric:internal:probed_peers and on (peer) fabric_alarm_peer_unreachable) > 0.5, 1
          )
          or on (peer) group by (peer) (
            count by (peer) (group by (peer, prober) (fabric_alarm_peer_unreachable)) > 1
            unless on (peer) fabric_host_probed_peers
          )
      - record: fabric:internal:uncabled_fault
        expr: |-
          topk by (peer, device, port) (
            1, label_replace(
              max by (peer, rack, rail, device, port, cause, module, direction, since, bursts) (
                label_replace(last_over_time(fabric_alarm_peer_port_fault[1m]), "rack", "$1", "peer_rack", "(.*)")
              ), "seen_by", "peers", "", ""
            )
            and on (peer, device, port, cause) topk by (peer, device, port) (
              1, count by (peer, device, port, cause) (
                group by (peer, device, port, cause, prober) (last_over_time(fabric_alarm_peer_port_fault[1m]))
              )
            )
          )
          and on (peer, device, port) count by (peer, device, port) (
            group by (peer, device, port, prober) (last_over_time(fabric_alarm_peer_port_fault[1m]))
          ) > 1
          unless on (peer) last_over_time(fabric_host_probed_peers[1m]) > 0
          or on (peer, device, port) label_replace(
            label_replace(
              max by (peer, rack, rail, device, port) (fabric:port:down_seconds)
              and on (peer, rack, rail, device, port) fabric:port:down_seconds offset 1m30s
              and on (peer, rack, rail, device, port) fabric:port:down_seconds offset 3m, "cause", "down", "", ""
            ), "seen_by", "history", "", ""
          )
          or on (peer, device, port) label_replace(
            label_replace(
              max by (peer, rack, rail, device, port) (fabric:port:vanished_seconds)
              and on (peer, rack, rail, device, port) fabric:port:vanished_seconds offset 1m30s
              and on (peer, rack, rail, device, port) fabric:port:vanished_seconds offset 3m, "cause", "vanished", "", ""
            ), "seen_by", "history", "", ""
          )
          or on (peer, device, port) label_replace(
            label_replace(
              max by (peer, rack, rail, device, port) (fabric:internal:rate_low)
              and on (peer, rack, rail, device, port) fabric:internal:rate_low offset 1m30s
              and on (peer, rack, rail, device, port) fabric:internal:rate_low offset 3m, "cause", "rate", "", ""
            ), "seen_by", "history", "", ""
          )
      - record: fabric:internal:indirect_fault
        expr: |-
          (
            max by (peer, rack, rail, device, port, cause, module, direction, since, bursts, seen_by) (fabric:internal:uncabled_fault)
          ) * on (peer, device, port) group_left (switch, switch_port, cable, pci_address) topk by (peer, device, port) (
            1, group by (peer, device, port, switch, switch_port, cable, pci_address) (fabric:internal:troubled_cable)
          )
          or on (peer, device, port) (
            max by (peer, rack, rail, device, port, cause, module, direction, since, bursts, seen_by) (fabric:internal:uncabled_fault)
          )
      - record: fabric:internal:port_fault
        expr: |-
          max by (peer, rack, rail, device, port, cause) (
            topk by (peer, device, port) (
              1, max by (peer, rack, rail, device, port, switch, switch_port, cable, pci_address, cause, direction, since, bursts, shared_with, seen_by, evidence) (
                label_replace(
                  label_replace(label_replace(label_replace(fabric_alarm_port_fault{} or on (peer, device, port) last_over_time(fabric_alarm_port_fault{}[1m]), "switch", "$1", "exported_switch", "(.+)"), "switch_port", "$1", "exported_switch_port", "(.+)"), "cable", "$1", "exported_cable", "(.+)")
                , "rack", "$1", "peer_rack", "(.*)")
                or on (peer, device, port) fabric:internal:indirect_fault{}
              )
            )
          )
      - record: fabric:pair:corrupt
        expr: |-
          max by (host, module, scope, device, port, peer, peer_device, peer_port) (
            label_replace(
              last_over_time(fabric_probe_last_corrupt_timestamp_seconds[1m]) > time() - 900
            , "host", "$1", "prober", "(.*)")
          ) > bool 0
      - record: fabric:port_corrupt:pairs
        expr: |-
          sum by (peer, device, port) (
            max by (peer, device, port, direction) (
              label_replace(
                label_replace(
                  count by (host, device, port) (
                    group by (host, module, scope, device, port, peer, peer_device, peer_port) (fabric:pair:corrupt)
                  )
                , "peer", "$1", "host", "(.*)"), "direction", "out", "", ""
              )
            )
            or max by (peer, device, port, direction) (
              label_replace(
                label_replace(label_replace(
                  count by (peer, peer_device, peer_port) (
                    group by (host, module, scope, device, port, peer, peer_device, peer_port) (fabric:pair:corrupt)
                  )
                , "device", "$1", "peer_device", "(.*)"), "port", "$1", "peer_port", "(.*)"), "direction", "in", "", ""
              )
            )
          )
      - record: fabric:port_corrupt:most
        expr: max by (peer, device, port) (fabric:port_corrupt:pairs > scalar(max(fabric:port_corrupt:pairs)) / 2)
      - record: fabric:port:corrupt
        expr: |-
          max by (peer, device, port) (fabric:port_corrupt:most)
          or on (peer, device, port) sum by (peer, device, port) (
            max by (peer, device, port, direction) (
              label_replace(
                label_replace(
                  count by (host, device, port) (
                    group by (host, module, scope, device, port, peer, peer_device, peer_port) (
                      fabric:pair:corrupt
                      unless on (host, device, port) label_replace(fabric:port_corrupt:most, "host", "$1", "peer", "(.*)")
                      unless on (peer, peer_device, peer_port) label_replace(label_replace(fabric:port_corrupt:most, "peer_device", "$1", "device", "(.*)"), "peer_port", "$1", "port", "(.*)")
                      and on () fabric:port_corrupt:most
                    )
                  )
                , "peer", "$1", "host", "(.*)"), "direction", "out", "", ""
              )
            )
            or max by (peer, device, port, direction) (
              label_replace(
                label_replace(label_replace(
                  count by (peer, peer_device, peer_port) (
                    group by (host, module, scope, device, port, peer, peer_device, peer_port) (
                      fabric:pair:corrupt
                      unless on (host, device, port) label_replace(fabric:port_corrupt:most, "host", "$1", "peer", "(.*)")
                      unless on (peer, peer_device, peer_port) label_replace(label_replace(fabric:port_corrupt:most, "peer_device", "$1", "device", "(.*)"), "peer_port", "$1", "port", "(.*)")
                      and on () fabric:port_corrupt:most
                    )
                  )
                , "device", "$1", "peer_device", "(.*)"), "port", "$1", "peer_port", "(.*)"), "direction", "in", "", ""
              )
            )
          )
      - record: fabric:suspect_port:cause
        expr: |-
          1 + 0 * max by (peer, device, port, cause) (fabric:internal:port_fault{cause=~"down|vanished"})
          or on (peer, device, port) 0.99 * label_replace(
            group by (peer, device, port) (fabric:port:corrupt{device!=""}), "cause", "corrupt", "", ""
          )
          or on (peer, device, port) 0.98 + 0 * max by (peer, device, port, cause) (
            fabric:internal:port_fault{cause=~"corrupt|no_address|blocked|no_answer|failed"}
          )
          or on (peer, device, port) 0.51 + 0.47 * max by (peer, device, port, cause) (fabric:internal:port_fault{cause=~"mtu|paths|loss"})
          or on (peer, device, port) (1 - max by (peer, device, port, cause) (fabric:internal:port_fault{cause=~"rate"})) / 2
          or on (peer, device, port) (1 - 1 / max by (peer, device, port, cause) (fabric:internal:port_fault{cause=~"latency"})) / 2
          or on (peer, device, port) topk by (peer, device, port) (
            1, label_replace(
              (1 - 1 / max by (peer, device, port) (fabric:port_rtt:regressed{device!=""} or fabric:port_rtt:outlier)) / 2, "cause", "latency", "", ""
            )
            or label_replace(
              (1 - 1 / max by (peer, device, port) (fabric:port_bandwidth:regressed{device!=""} or fabric:port_bandwidth:outlier)) / 2, "cause", "bandwidth", "", ""
            )
          )
          or on (peer, device, port) max by (peer, device, port, cause) (fabric:internal:port_fault{cause=~"light_loss"})
      - record: fabric:suspect_port:score
        expr: max by (peer, device, port) (fabric:suspect_port:cause)
      - record: fabric:host_ports:failing
        expr: |-
          topk by (peer) (
            1, max by (peer, rack) (
              label_replace(last_over_time(fabric_alarm_failing_ports_ratio[1m]), "rack", "$1", "peer_rack", "(.*)")
            )
          ) > 0.5
      - record: fabric:suspect_host:score
        expr: max by (peer) (fabric:host:unreachable or fabric:host_ports:failing)
      - record: fabric:internal:rack_hosts_lost
        expr: |-
          count by (rack) (
            group by (peer, rack) (
              topk by (peer) (
                1, count by (peer, rack) (
                  group by (peer, rack, prober) (label_replace(fabric_alarm_peer_unreachable, "rack", "$1", "peer_rack", "(.*)"))
                )
              ) and on (peer) fabric:host:unreachable or fabric:host_ports:failing
            )
            unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
          )
          / on (rack) max by (rack) (fabric:internal:rack_hosts)
      - record: fabric:suspect_rack:score
        expr: |-
          clamp_max(
            (
              sum by (rack, rail) (
                label_replace(
                  count by (rack, rail) (
                    group by (peer, rack, rail, device, port) (fabric:internal:port_fault{cause=~"down|vanished"})
                    unless on (peer) fabric:host:unreachable
                    unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
                  ), "part", "ports", "", ""
                )
                or max by (rack, rail) (fabric:internal:rack_ports) * on (rack) group_left () (
                  count by (rack) (
                    group by (peer, rack) (
                      topk by (peer) (
                        1, count by (peer, rack) (
                          group by (peer, rack, prober) (label_replace(fabric_alarm_peer_unreachable, "rack", "$1", "peer_rack", "(.*)"))
                        )
                      ) and on (peer) fabric:host:unreachable
                    )
                    unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
                  )
                  / on (rack) max by (rack) (fabric:internal:rack_hosts)
                )
              ) > 1.5
            )
            / on (rack, rail) max by (rack, rail) (fabric:internal:rack_ports) > 0.5, 1
          )
          or on (rack, rail) (
            max by (rack, rail) (fabric:rack_ports:cut_off)
            and on (rack, rail) fabric:rack_ports:cut_off offset 30s
            and on (rack, rail) fabric:rack_ports:cut_off offset 1m
            unless on () 2 * count(count by (rack) (fabric:rack_ports:cut_off)) > count(count by (rack) (fabric:internal:rack_hosts))
          )
  - name: fabric_exporter.faults
    interval: 10s
    rules:
      - alert: FabricRackFailing
        expr: |-
          label_replace(
            max by (rack, rail) (fabric:suspect_rack:score)
            and on (rack) fabric:internal:rack_hosts_lost > 0.5, "extent", "hosts", "", ""
          )
          or on (rack, rail) max by (rack, rail) (fabric:suspect_rack:score)
        labels:
          component: fabric
          severity: critical
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricrackfailing
          summary: In rack {{ $labels.rack }}, {{ $value | humanizePercentage }} of the ports{{ with $labels.rail }} on rail {{ . }}{{ end }} are down, or fail or are slow to other racks.
      - alert: FabricHostUnreachable
        expr: |-
          topk by (peer) (
            1, count by (peer, rack) (
              group by (peer, rack, prober) (label_replace(fabric_alarm_peer_unreachable, "rack", "$1", "peer_rack", "(.*)"))
            )
          )
          and on (peer) (
            clamp_max(
              count by (peer) (group by (peer, prober) (fabric_alarm_peer_unreachable))
              / on (peer) max by (peer) (fabric:internal:probed_peers and on (peer) fabric_alarm_peer_unreachable) > 0.5, 1
            )
            or on (peer) group by (peer) (
              count by (peer) (group by (peer, prober) (fabric_alarm_peer_unreachable)) > 1
              unless on (peer) fabric_host_probed_peers
            )
          )
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          component: fabric
          severity: critical
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabrichostunreachable
          summary: Nothing reaches {{ $labels.peer }} from {{ $value }} of the hosts that probe it.
      - alert: FabricHostFailing
        expr: |-
          topk by (peer) (
            1, max by (peer, rack) (
              label_replace(last_over_time(fabric_alarm_failing_ports_ratio[1m]), "rack", "$1", "peer_rack", "(.*)")
            )
          ) > 0.5
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          component: fabric
          severity: critical
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabrichostfailing
          summary: '{{ $value | humanizePercentage }} of the ports of {{ $labels.peer }} are down or failing.'
      - alert: FabricPortDown
        expr: |-
          (
            topk by (peer, device, port) (
              1, max by (peer, rack, rail, device, port, switch, switch_port, cable, pci_address, direction, since, bursts, shared_with, seen_by, evidence) (
                label_replace(
                  label_replace(label_replace(label_replace(fabric_alarm_port_fault{cause="down", switch_port!=""} or on (peer, device, port) last_over_time(fabric_alarm_port_fault{cause="down", switch_port!=""}[1m]), "switch", "$1", "exported_switch", "(.+)"), "switch_port", "$1", "exported_switch_port", "(.+)"), "cable", "$1", "exported_cable", "(.+)")
                , "rack", "$1", "peer_rack", "(.*)")
              )
            )
            or on (peer, device, port) (
              (
                topk by (peer, device, port) (
                  1, max by (peer, rack, rail, device, port, switch, switch_port, cable, pci_address, direction, since, bursts, shared_with, seen_by, evidence) (
                    label_replace(
                      label_replace(label_replace(label_replace(fabric_alarm_port_fault{cause="down"} or on (peer, device, port) last_over_time(fabric_alarm_port_fault{cause="down"}[1m]), "switch", "$1", "exported_switch", "(.+)"), "switch_port", "$1", "exported_switch_port", "(.+)"), "cable", "$1", "exported_cable", "(.+)")
                    , "rack", "$1", "peer_rack", "(.*)")
                    or on (peer, device, port) fabric:internal:indirect_fault{cause="down"}
                  )
                )
              ) * on (peer, device, port) group_left (switch, switch_port, cable, pci_address) topk by (peer, device, port) (
                1, group by (peer, device, port, switch, switch_port, cable, pci_address) (fabric:internal:troubled_cable)
              )
              or on (peer, device, port) (
                topk by (peer, device, port) (
                  1, max by (peer, rack, rail, device, port, switch, switch_port, cable, pci_address, direction, since, bursts, shared_with, seen_by, evidence) (
                    label_replace(
                      label_replace(label_replace(label_replace(fabric_alarm_port_fault{cause="down"} or on (peer, device, port) last_over_time(fabric_alarm_port_fault{cause="down"}[1m]), "switch", "$1", "exported_switch", "(.+)"), "switch_port", "$1", "exported_switch_port", "(.+)"), "cable", "$1", "exported_cable", "(.+)")
                    , "rack", "$1", "peer_rack", "(.*)")
                    or on (peer, device, port) fabric:internal:indirect_fault{cause="down"}
                  )
                )
              )
            )
          )
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          bursts: ""
          cable: ""
          component: fabric
          direction: ""
          evidence: ""
          pci_address: ""
          seen_by: ""
          severity: critical
          shared_with: ""
          since: ""
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricportdown
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }}{{ if $labels.pci_address }} ({{ $labels.pci_address }}{{ with $labels.rail }}, rail {{ . }}{{ end }}){{ else if $labels.rail }} (rail {{ $labels.rail }}){{ end }}{{ with $labels.switch }} <-> {{ . }}{{ end }}{{ with $labels.switch_port }} {{ . }}{{ end }}{{ with $labels.cable }}, cable {{ . }}{{ end }}: down{{ if $labels.since }}{{ with $labels.since }} since {{ . }}{{ end }}{{ else }} for at least {{ $value | humanizeDuration }}{{ end }}.{{ with $labels.shared_with }} Its only peer, {{ . }}, may be the cause.{{ end }}{{ if eq $labels.seen_by "peers" }} Its peers report this.{{ end }}{{ with $labels.evidence }} {{ . }}{{ end }}'
      - alert: FabricPortVanished
        expr: |-
          (
            topk by (peer, device, port) (
              1, max by (peer, rack, rail, device, port, switch, switch_port, cable, pci_address, direction, since, bursts, shared_with, seen_by, evidence) (
                label_replace(
                  label_replace(label_replace(label_replace(fabric_alarm_port_fault{cause="vanished", switch_port!=""} or on (peer, device, port) last_over_time(fabric_alarm_port_fault{cause="vanished", switch_port!=""}[1m]), "switch", "$1", "exported_switch", "(.+)"), "switch_port", "$1", "exported_switch_port", "(.+)"), "cable", "$1", "exported_cable", "(.+)")
                , "rack", "$1", "peer_rack", "(.*)")
              )
            )
            or on (peer, device, port) (
              (
                topk by (peer, device, port) (
                  1, max by (peer, rack, rail, device, port, switch, switch_port, cable, pci_address, direction, since, bursts, shared_with, seen_by, evidence) (
                    label_replace(
                      label_replace(label_replace(label_replace(fabric_alarm_port_fault{cause="vanished"} or on (peer, device, port) last_over_time(fabric_alarm_port_fault{cause="vanished"}[1m]), "switch", "$1", "exported_switch", "(.+)"), "switch_port", "$1", "exported_switch_port", "(.+)"), "cable", "$1", "exported_cable", "(.+)")
                    , "rack", "$1", "peer_rack", "(.*)")
                    or on (peer, device, port) fabric:internal:indirect_fault{cause="vanished"}
                  )
                )
              ) * on (peer, device, port) group_left (switch, switch_port, cable, pci_address) topk by (peer, device, port) (
                1, group by (peer, device, port, switch, switch_port, cable, pci_address) (fabric:internal:troubled_cable)
              )
              or on (peer, device, port) (
                topk by (peer, device, port) (
                  1, max by (peer, rack, rail, device, port, switch, switch_port, cable, pci_address, direction, since, bursts, shared_with, seen_by, evidence) (
                    label_replace(
                      label_replace(label_replace(label_replace(fabric_alarm_port_fault{cause="vanished"} or on (peer, device, port) last_over_time(fabric_alarm_port_fault{cause="vanished"}[1m]), "switch", "$1", "exported_switch", "(.+)"), "switch_port", "$1", "exported_switch_port", "(.+)"), "cable", "$1", "exported_cable", "(.+)")
                    , "rack", "$1", "peer_rack", "(.*)")
                    or on (peer, device, port) fabric:internal:indirect_fault{cause="vanished"}
                  )
                )
              )
            )
          )
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          bursts: ""
          cable: ""
          component: fabric
          direction: ""
          evidence: ""
          pci_address: ""
          seen_by: ""
          severity: critical
          shared_with: ""
          since: ""
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricportvanished
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }}{{ if $labels.pci_address }} ({{ $labels.pci_address }}{{ with $labels.rail }}, rail {{ . }}{{ end }}){{ else if $labels.rail }} (rail {{ $labels.rail }}){{ end }}{{ with $labels.switch }} <-> {{ . }}{{ end }}{{ with $labels.switch_port }} {{ . }}{{ end }}{{ with $labels.cable }}, cable {{ . }}{{ end }}: missing from its host{{ if $labels.since }}{{ with $labels.since }} since {{ . }}{{ end }}{{ else }} for at least {{ $value | humanizeDuration }}{{ end }}.{{ with $labels.shared_with }} Its only peer, {{ . }}, may be the cause.{{ end }}{{ if eq $labels.seen_by "peers" }} Its peers report this.{{ end }}{{ with $labels.evidence }} {{ . }}{{ end }}'
      - alert: FabricPortNoAddress
        expr: |-
          topk by (peer, device, port) (
            1, max by (peer, rack, rail, device, port, switch, switch_port, cable, pci_address, direction, since, bursts, shared_with, seen_by, evidence) (
              label_replace(
                label_replace(label_replace(label_replace(fabric_alarm_port_fault{cause="no_address"} or on (peer, device, port) last_over_time(fabric_alarm_port_fault{cause="no_address"}[1m]), "switch", "$1", "exported_switch", "(.+)"), "switch_port", "$1", "exported_switch_port", "(.+)"), "cable", "$1", "exported_cable", "(.+)")
              , "rack", "$1", "peer_rack", "(.*)")
              or on (peer, device, port) fabric:internal:indirect_fault{cause="no_address"}
            )
          )
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          bursts: ""
          cable: ""
          component: fabric
          direction: ""
          evidence: ""
          pci_address: ""
          seen_by: ""
          severity: critical
          shared_with: ""
          since: ""
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricportnoaddress
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }}{{ if $labels.pci_address }} ({{ $labels.pci_address }}{{ with $labels.rail }}, rail {{ . }}{{ end }}){{ else if $labels.rail }} (rail {{ $labels.rail }}){{ end }}{{ with $labels.switch }} <-> {{ . }}{{ end }}{{ with $labels.switch_port }} {{ . }}{{ end }}{{ with $labels.cable }}, cable {{ . }}{{ end }}: active, but without the address that probes use{{ with $labels.since }} since {{ . }}{{ end }}.{{ with $labels.shared_with }} Its only peer, {{ . }}, may be the cause.{{ end }}{{ if eq $labels.seen_by "peers" }} Its peers report this.{{ end }}{{ with $labels.evidence }} {{ . }}{{ end }}'
      - alert: FabricPortBlocked
        expr: |-
          topk by (peer, device, port) (
            1, max by (peer, rack, rail, device, port, switch, switch_port, cable, pci_address, direction, since, bursts, shared_with, seen_by, evidence) (
              label_replace(
                label_replace(label_replace(label_replace(fabric_alarm_port_fault{cause="blocked"} or on (peer, device, port) last_over_time(fabric_alarm_port_fault{cause="blocked"}[1m]), "switch", "$1", "exported_switch", "(.+)"), "switch_port", "$1", "exported_switch_port", "(.+)"), "cable", "$1", "exported_cable", "(.+)")
              , "rack", "$1", "peer_rack", "(.*)")
              or on (peer, device, port) fabric:internal:indirect_fault{cause="blocked"}
            )
          )
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          bursts: ""
          cable: ""
          component: fabric
          direction: ""
          evidence: ""
          pci_address: ""
          seen_by: ""
          severity: critical
          shared_with: ""
          since: ""
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricportblocked
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }}{{ if $labels.pci_address }} ({{ $labels.pci_address }}{{ with $labels.rail }}, rail {{ . }}{{ end }}){{ else if $labels.rail }} (rail {{ $labels.rail }}){{ end }}{{ with $labels.switch }} <-> {{ . }}{{ end }}{{ with $labels.switch_port }} {{ . }}{{ end }}{{ with $labels.cable }}, cable {{ . }}{{ end }}: active, but no send has completed{{ with $labels.since }} since {{ . }}{{ end }}.{{ with $labels.shared_with }} Its only peer, {{ . }}, may be the cause.{{ end }}{{ if eq $labels.seen_by "peers" }} Its peers report this.{{ end }}{{ with $labels.evidence }} {{ . }}{{ end }}'
      - alert: FabricPortSilent
        expr: |-
          topk by (peer, device, port) (
            1, max by (peer, rack, rail, device, port, switch, switch_port, cable, pci_address, direction, since, bursts, shared_with, seen_by, evidence) (
              label_replace(
                label_replace(label_replace(label_replace(fabric_alarm_port_fault{cause="no_answer"} or on (peer, device, port) last_over_time(fabric_alarm_port_fault{cause="no_answer"}[1m]), "switch", "$1", "exported_switch", "(.+)"), "switch_port", "$1", "exported_switch_port", "(.+)"), "cable", "$1", "exported_cable", "(.+)")
              , "rack", "$1", "peer_rack", "(.*)")
              or on (peer, device, port) fabric:internal:indirect_fault{cause="no_answer"}
            )
          )
          unless on (peer, device, port) last_over_time(fabric_fleet_port_explained[1m])
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          bursts: ""
          cable: ""
          component: fabric
          direction: ""
          evidence: ""
          pci_address: ""
          seen_by: ""
          severity: critical
          shared_with: ""
          since: ""
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricportsilent
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }}{{ if $labels.pci_address }} ({{ $labels.pci_address }}{{ with $labels.rail }}, rail {{ . }}{{ end }}){{ else if $labels.rail }} (rail {{ $labels.rail }}){{ end }}{{ with $labels.switch }} <-> {{ . }}{{ end }}{{ with $labels.switch_port }} {{ . }}{{ end }}{{ with $labels.cable }}, cable {{ . }}{{ end }}: active, but all pings lost{{ if eq $labels.direction "in" }} inbound{{ else if eq $labels.direction "out" }} outbound{{ else if eq $labels.direction "both" }} both ways{{ end }}{{ with $labels.since }} since {{ . }}{{ end }}.{{ with $labels.shared_with }} Its only peer, {{ . }}, may be the cause.{{ end }}{{ if eq $labels.seen_by "peers" }} Its peers report this.{{ end }}{{ with $labels.evidence }} {{ . }}{{ end }}'
      - alert: FabricMTUBlackHole
        expr: |-
          topk by (peer, device, port) (
            1, max by (peer, rack, rail, device, port, switch, switch_port, cable, pci_address, direction, since, bursts, shared_with, seen_by, evidence) (
              label_replace(
                label_replace(label_replace(label_replace(fabric_alarm_port_fault{cause="mtu"} or on (peer, device, port) last_over_time(fabric_alarm_port_fault{cause="mtu"}[1m]), "switch", "$1", "exported_switch", "(.+)"), "switch_port", "$1", "exported_switch_port", "(.+)"), "cable", "$1", "exported_cable", "(.+)")
              , "rack", "$1", "peer_rack", "(.*)")
              or on (peer, device, port) fabric:internal:indirect_fault{cause="mtu"}
            )
          )
          unless on (peer, device, port) last_over_time(fabric_fleet_port_explained[1m])
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          bursts: ""
          cable: ""
          component: fabric
          direction: ""
          evidence: ""
          pci_address: ""
          seen_by: ""
          severity: critical
          shared_with: ""
          since: ""
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricmtublackhole
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }}{{ if $labels.pci_address }} ({{ $labels.pci_address }}{{ with $labels.rail }}, rail {{ . }}{{ end }}){{ else if $labels.rail }} (rail {{ $labels.rail }}){{ end }}{{ with $labels.switch }} <-> {{ . }}{{ end }}{{ with $labels.switch_port }} {{ . }}{{ end }}{{ with $labels.cable }}, cable {{ . }}{{ end }}: {{ if $value }}{{ $value | humanizePercentage }} of pings lost{{ if eq $labels.direction "in" }} inbound{{ else if eq $labels.direction "out" }} outbound{{ else if eq $labels.direction "both" }} both ways{{ end }}{{ with $labels.since }} since {{ . }}{{ end }}. Only those of a full MTU are lost{{ else }}a smaller MTU than expected{{ with $labels.since }} since {{ . }}{{ end }}{{ end }}.{{ with $labels.shared_with }} Its only peer, {{ . }}, may be the cause.{{ end }}{{ if eq $labels.seen_by "peers" }} Its peers report this.{{ end }}{{ with $labels.evidence }} {{ . }}{{ end }}'
      - alert: FabricPathsFailing
        expr: |-
          topk by (peer, device, port) (
            1, max by (peer, rack, rail, device, port, switch, switch_port, cable, pci_address, direction, since, bursts, shared_with, seen_by, evidence) (
              label_replace(
                label_replace(label_replace(label_replace(fabric_alarm_port_fault{cause="paths"} or on (peer, device, port) last_over_time(fabric_alarm_port_fault{cause="paths"}[1m]), "switch", "$1", "exported_switch", "(.+)"), "switch_port", "$1", "exported_switch_port", "(.+)"), "cable", "$1", "exported_cable", "(.+)")
              , "rack", "$1", "peer_rack", "(.*)")
              or on (peer, device, port) fabric:internal:indirect_fault{cause="paths"}
            )
          )
          unless on (peer, device, port) last_over_time(fabric_fleet_port_explained[1m])
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          bursts: ""
          cable: ""
          component: fabric
          direction: ""
          evidence: ""
          pci_address: ""
          seen_by: ""
          severity: warning
          shared_with: ""
          since: ""
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricpathsfailing
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }}{{ if $labels.pci_address }} ({{ $labels.pci_address }}{{ with $labels.rail }}, rail {{ . }}{{ end }}){{ else if $labels.rail }} (rail {{ $labels.rail }}){{ end }}{{ with $labels.switch }} <-> {{ . }}{{ end }}{{ with $labels.switch_port }} {{ . }}{{ end }}{{ with $labels.cable }}, cable {{ . }}{{ end }}: {{ $value | humanizePercentage }} of pings lost{{ if eq $labels.direction "in" }} inbound{{ else if eq $labels.direction "out" }} outbound{{ else if eq $labels.direction "both" }} both ways{{ end }}{{ with $labels.since }} since {{ . }}{{ end }}. Some flows are lost, while others pass.{{ with $labels.shared_with }} Its only peer, {{ . }}, may be the cause.{{ end }}{{ if eq $labels.seen_by "peers" }} Its peers report this.{{ end }}{{ with $labels.evidence }} {{ . }}{{ end }}'
      - alert: FabricPortLoss
        expr: |-
          topk by (peer, device, port) (
            1, max by (peer, rack, rail, device, port, switch, switch_port, cable, pci_address, direction, since, bursts, shared_with, seen_by, evidence) (
              label_replace(
                label_replace(label_replace(label_replace(fabric_alarm_port_fault{cause="loss", bursts=""} or on (peer, device, port) last_over_time(fabric_alarm_port_fault{cause="loss", bursts=""}[1m]), "switch", "$1", "exported_switch", "(.+)"), "switch_port", "$1", "exported_switch_port", "(.+)"), "cable", "$1", "exported_cable", "(.+)")
              , "rack", "$1", "peer_rack", "(.*)")
              or on (peer, device, port) fabric:internal:indirect_fault{cause="loss", bursts=""}
            )
          )
          unless on (peer, device, port) last_over_time(fabric_fleet_port_explained[1m])
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          bursts: ""
          cable: ""
          component: fabric
          direction: ""
          evidence: ""
          pci_address: ""
          seen_by: ""
          severity: warning
          shared_with: ""
          since: ""
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricportloss
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }}{{ if $labels.pci_address }} ({{ $labels.pci_address }}{{ with $labels.rail }}, rail {{ . }}{{ end }}){{ else if $labels.rail }} (rail {{ $labels.rail }}){{ end }}{{ with $labels.switch }} <-> {{ . }}{{ end }}{{ with $labels.switch_port }} {{ . }}{{ end }}{{ with $labels.cable }}, cable {{ . }}{{ end }}: {{ $value | humanizePercentage }} of pings lost{{ if eq $labels.direction "in" }} inbound{{ else if eq $labels.direction "out" }} outbound{{ else if eq $labels.direction "both" }} both ways{{ end }}{{ with $labels.since }} since {{ . }}{{ end }}.{{ with $labels.shared_with }} Its only peer, {{ . }}, may be the cause.{{ end }}{{ if eq $labels.seen_by "peers" }} Its peers report this.{{ end }}{{ with $labels.evidence }} {{ . }}{{ end }}'
      - alert: FabricPortLightLoss
        expr: |-
          topk by (peer, device, port) (
            1, max by (peer, rack, rail, device, port, switch, switch_port, cable, pci_address, direction, since, bursts, shared_with, seen_by, evidence) (
              label_replace(
                label_replace(label_replace(label_replace(fabric_alarm_port_fault{cause="light_loss", bursts=""} or on (peer, device, port) last_over_time(fabric_alarm_port_fault{cause="light_loss", bursts=""}[1m]), "switch", "$1", "exported_switch", "(.+)"), "switch_port", "$1", "exported_switch_port", "(.+)"), "cable", "$1", "exported_cable", "(.+)")
              , "rack", "$1", "peer_rack", "(.*)")
              or on (peer, device, port) fabric:internal:indirect_fault{cause="light_loss", bursts=""}
            )
          )
          unless on (peer, device, port) last_over_time(fabric_fleet_port_explained[1m])
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          bursts: ""
          cable: ""
          component: fabric
          direction: ""
          evidence: ""
          pci_address: ""
          seen_by: ""
          severity: warning
          shared_with: ""
          since: ""
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricportlightloss
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }}{{ if $labels.pci_address }} ({{ $labels.pci_address }}{{ with $labels.rail }}, rail {{ . }}{{ end }}){{ else if $labels.rail }} (rail {{ $labels.rail }}){{ end }}{{ with $labels.switch }} <-> {{ . }}{{ end }}{{ with $labels.switch_port }} {{ . }}{{ end }}{{ with $labels.cable }}, cable {{ . }}{{ end }}: {{ $value | humanizePercentage }} of pings lost{{ if eq $labels.direction "in" }} inbound{{ else if eq $labels.direction "out" }} outbound{{ else if eq $labels.direction "both" }} both ways{{ end }}{{ with $labels.since }} since {{ . }}{{ end }}.{{ with $labels.shared_with }} Its only peer, {{ . }}, may be the cause.{{ end }}{{ if eq $labels.seen_by "peers" }} Its peers report this.{{ end }}{{ with $labels.evidence }} {{ . }}{{ end }}'
      - alert: FabricPortBursts
        expr: |-
          topk by (peer, device, port) (
            1, max by (peer, rack, rail, device, port, switch, switch_port, cable, pci_address, direction, since, bursts, shared_with, seen_by, evidence) (
              label_replace(
                label_replace(label_replace(label_replace(fabric_alarm_port_fault{cause=~"loss|light_loss", bursts!=""} or on (peer, device, port) last_over_time(fabric_alarm_port_fault{cause=~"loss|light_loss", bursts!=""}[1m]), "switch", "$1", "exported_switch", "(.+)"), "switch_port", "$1", "exported_switch_port", "(.+)"), "cable", "$1", "exported_cable", "(.+)")
              , "rack", "$1", "peer_rack", "(.*)")
              or on (peer, device, port) fabric:internal:indirect_fault{cause=~"loss|light_loss", bursts!=""}
            )
          )
          unless on (peer, device, port) last_over_time(fabric_fleet_port_explained[1m])
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          bursts: ""
          cable: ""
          component: fabric
          direction: ""
          evidence: ""
          pci_address: ""
          seen_by: ""
          severity: warning
          shared_with: ""
          since: ""
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricportbursts
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }}{{ if $labels.pci_address }} ({{ $labels.pci_address }}{{ with $labels.rail }}, rail {{ . }}{{ end }}){{ else if $labels.rail }} (rail {{ $labels.rail }}){{ end }}{{ with $labels.switch }} <-> {{ . }}{{ end }}{{ with $labels.switch_port }} {{ . }}{{ end }}{{ with $labels.cable }}, cable {{ . }}{{ end }}: pings lost{{ if eq $labels.direction "in" }} inbound{{ else if eq $labels.direction "out" }} outbound{{ else if eq $labels.direction "both" }} both ways{{ end }} in {{ $labels.bursts }} bursts{{ with $labels.since }} since {{ . }}{{ end }}, lately {{ $value | humanizePercentage }}.{{ with $labels.shared_with }} Its only peer, {{ . }}, may be the cause.{{ end }}{{ if eq $labels.seen_by "peers" }} Its peers report this.{{ end }}{{ with $labels.evidence }} {{ . }}{{ end }}'
      - alert: FabricPortRateLow
        expr: |-
          topk by (peer, device, port) (
            1, max by (peer, rack, rail, device, port, switch, switch_port, cable, pci_address, direction, since, bursts, shared_with, seen_by, evidence) (
              label_replace(
                label_replace(label_replace(label_replace(fabric_alarm_port_fault{cause="rate"} or on (peer, device, port) last_over_time(fabric_alarm_port_fault{cause="rate"}[1m]), "switch", "$1", "exported_switch", "(.+)"), "switch_port", "$1", "exported_switch_port", "(.+)"), "cable", "$1", "exported_cable", "(.+)")
              , "rack", "$1", "peer_rack", "(.*)")
              or on (peer, device, port) fabric:internal:indirect_fault{cause="rate"}
            )
          )
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          bursts: ""
          cable: ""
          component: fabric
          direction: ""
          evidence: ""
          pci_address: ""
          seen_by: ""
          severity: warning
          shared_with: ""
          since: ""
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricportratelow
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }}{{ if $labels.pci_address }} ({{ $labels.pci_address }}{{ with $labels.rail }}, rail {{ . }}{{ end }}){{ else if $labels.rail }} (rail {{ $labels.rail }}){{ end }}{{ with $labels.switch }} <-> {{ . }}{{ end }}{{ with $labels.switch_port }} {{ . }}{{ end }}{{ with $labels.cable }}, cable {{ . }}{{ end }}: at {{ $value | humanizePercentage }} of the {{ if $labels.since }}expected rate{{ with $labels.since }} since {{ . }}{{ end }}{{ else }}rate that it had{{ end }}.{{ with $labels.shared_with }} Its only peer, {{ . }}, may be the cause.{{ end }}{{ if eq $labels.seen_by "peers" }} Its peers report this.{{ end }}{{ with $labels.evidence }} {{ . }}{{ end }}'
      - alert: FabricPortBlackout
        expr: |-
          topk by (peer, device, port) (
            1, max by (peer, rack, rail, device, port, switch, switch_port, cable, pci_address, direction, since, evidence) (
              label_replace(
                label_replace(label_replace(label_replace(fabric_alarm_blackout_seconds or on (peer, device, port) last_over_time(fabric_alarm_blackout_seconds[1m]), "switch", "$1", "exported_switch", "(.+)"), "switch_port", "$1", "exported_switch_port", "(.+)"), "cable", "$1", "exported_cable", "(.+)")
              , "rack", "$1", "peer_rack", "(.*)")
            )
          ) >= 5
          unless on (peer, device, port) last_over_time(fabric_alarm_port_fault{cause=~"no_answer|blocked"}[15m])
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          cable: ""
          component: fabric
          direction: ""
          evidence: ""
          pci_address: ""
          severity: warning
          since: ""
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricportblackout
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }}{{ if $labels.pci_address }} ({{ $labels.pci_address }}{{ with $labels.rail }}, rail {{ . }}{{ end }}){{ else if $labels.rail }} (rail {{ $labels.rail }}){{ end }}{{ with $labels.switch }} <-> {{ . }}{{ end }}{{ with $labels.switch_port }} {{ . }}{{ end }}{{ with $labels.cable }}, cable {{ . }}{{ end }}: all pings lost{{ if eq $labels.direction "in" }} inbound{{ else if eq $labels.direction "out" }} outbound{{ else if eq $labels.direction "both" }} both ways{{ end }} for {{ $value | humanizeDuration }}, from {{ $labels.since }}.{{ with $labels.evidence }} {{ . }}{{ end }}'
      - alert: FabricCorruptPayload
        expr: |-
          topk by (peer, device, port) (
            1, max by (peer, device, port, rack, switch, switch_port, cable, pci_address) (fabric:internal:cabled_event{event="corrupt"})
          )
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          cable: ""
          component: fabric
          pci_address: ""
          severity: critical
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabriccorruptpayload
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }}{{ if $labels.pci_address }} ({{ $labels.pci_address }}{{ with $labels.rail }}, rail {{ . }}{{ end }}){{ else if $labels.rail }} (rail {{ $labels.rail }}){{ end }}{{ with $labels.switch }} <-> {{ . }}{{ end }}{{ with $labels.switch_port }} {{ . }}{{ end }}{{ with $labels.cable }}, cable {{ . }}{{ end }}: a payload arrived corrupted on {{ $value }} of its pairs within 15m.'
      - alert: FabricProbesFailing
        expr: |-
          (
            topk by (peer, device, port) (
              1, max by (peer, rack, rail, device, port, switch, switch_port, cable, pci_address, module, direction, since, bursts, shared_with, seen_by, evidence) (
                label_replace(
                  label_replace(label_replace(label_replace(fabric_alarm_port_fault{cause="failed"} or on (peer, device, port) last_over_time(fabric_alarm_port_fault{cause="failed"}[1m]), "switch", "$1", "exported_switch", "(.+)"), "switch_port", "$1", "exported_switch_port", "(.+)"), "cable", "$1", "exported_cable", "(.+)")
                , "rack", "$1", "peer_rack", "(.*)")
                or on (peer, device, port) fabric:internal:indirect_fault{cause="failed"}
              )
            )
            or on (peer, module) (
              max by (peer, module) (
                max by (peer, module) (fabric:internal:portless_failing)
                and on (peer, module) fabric:internal:portless_failing offset 1m30s
                and on (peer, module) fabric:internal:portless_failing offset 3m
              ) * on (peer) group_left (rack) topk by (peer) (1, fabric:host_rack:info)
              or on (peer, module) max by (peer, module) (
                max by (peer, module) (fabric:internal:portless_failing)
                and on (peer, module) fabric:internal:portless_failing offset 1m30s
                and on (peer, module) fabric:internal:portless_failing offset 3m
              )
            )
          )
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          bursts: ""
          cable: ""
          component: fabric
          direction: ""
          evidence: ""
          pci_address: ""
          seen_by: ""
          severity: warning
          shared_with: ""
          since: ""
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricprobesfailing
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }}{{ if $labels.pci_address }} ({{ $labels.pci_address }}{{ with $labels.rail }}, rail {{ . }}{{ end }}){{ else if $labels.rail }} (rail {{ $labels.rail }}){{ end }}{{ with $labels.switch }} <-> {{ . }}{{ end }}{{ with $labels.switch_port }} {{ . }}{{ end }}{{ with $labels.cable }}, cable {{ . }}{{ end }}: module {{ $labels.module }} has failed with most peers{{ with $labels.since }} since {{ . }}{{ end }}.{{ with $labels.shared_with }} Its only peer, {{ . }}, may be the cause.{{ end }}{{ if eq $labels.seen_by "peers" }} Its peers report this.{{ end }}{{ with $labels.evidence }} {{ . }}{{ end }}'
  - name: fabric_exporter.links
    interval: 10s
    rules:
      - alert: FabricLinkLoss
        expr: |-
          max by (from, from_port, to, to_port) (last_over_time(fabric_link_fault[1m]))
          * on (from, from_port, to, to_port) group_left (failing_switch, cause, alternatives) topk by (from, from_port, to, to_port) (
            1, group by (from, from_port, to, to_port, failing_switch, cause, alternatives) (
              fabric_link_fault_start_timestamp_seconds or on (from, from_port, to, to_port) last_over_time(fabric_link_fault_start_timestamp_seconds[1m])
            )
          )
        labels:
          alternatives: ""
          cause: ""
          component: fabric
          severity: critical
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabriclinkloss
          summary: '{{ or $labels.from "a router that does not answer traces" }}{{ with $labels.from_port }} {{ . }}{{ end }} -> {{ or $labels.to "a router that does not answer traces" }}{{ with $labels.to_port }} {{ . }}{{ end }}: {{ $value | humanizePercentage }} of pings lost.{{ if eq $labels.cause "mtu" }} Only those of a full MTU are lost.{{ end }}{{ with $labels.alternatives }} The same flows cross {{ . }} more, and any may be the cause.{{ end }}'
      - alert: FabricSwitchFailing
        expr: |-
          label_replace(
            min by (failing_switch) (last_over_time(fabric_switch_fault_start_timestamp_seconds[1m]))
          , "switch", "$1", "failing_switch", "(.*)")
        labels:
          component: fabric
          severity: critical
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricswitchfailing
          summary: Most links of the switch {{ $labels.switch }} lose pings, since {{ $value | humanizeTimestamp | reReplaceAll " \\+0000" "" }}.
  - name: fabric_exporter.hosts
    interval: 30s
    rules:
      - record: fabric:host:info
        expr: |-
          topk by (instance) (
            1, max by (job, instance, peer, rack) (
              label_replace(fabric_host_info, "rack", "$1", "host_rack", "(.*)")
              or on (instance) (last_over_time(fabric:host:info[1h]) and on (job, instance) up)
            )
          )
      - record: fabric:host_rack:info
        expr: topk by (peer) (1, max by (peer, rack) (fabric:host:info))
      - record: fabric:internal:probed_peers
        expr: |-
          max by (peer) (
            fabric_host_probed_peers > 0
            or on (peer) (last_over_time(fabric:internal:probed_peers[1h]) and on (peer) fabric:host:info)
          )
      - record: fabric:internal:rack_hosts
        expr: |-
          count by (rack) (
            group by (peer, rack) (fabric:host_rack:info{rack!=""})
            unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
          )
      - record: fabric:internal:judged_pairs
        expr: max by (peer) (last_over_time(fabric_host_judged_pairs[1m]))
      - record: fabric:pair:fault
        expr: |-
          topk by (host, module, scope, device, port, peer, peer_device, peer_port) (
            1, max by (host, module, scope, device, port, peer, peer_device, peer_port, cause) (
              label_replace(last_over_time(fabric_probe_fault{tos=""}[1m]), "host", "$1", "prober", "(.*)")
            )
          )
      - record: fabric:internal:portless_failing
        expr: |-
          (
            (
              max by (peer, module) (
                max by (peer, device, port, direction, module) (
                  label_replace(
                    label_replace(
                      count by (host, device, port, module) (group by (host, peer, module) (fabric:pair:fault{device=""}))
                    , "peer", "$1", "host", "(.*)"), "direction", "out", "", ""
                  )
                )
                or max by (peer, device, port, direction, module) (
                  label_replace(
                    label_replace(label_replace(
                      count by (peer, peer_device, peer_port, module) (group by (host, peer, module) (fabric:pair:fault{device=""}))
                    , "device", "$1", "peer_device", "(.*)"), "port", "$1", "peer_port", "(.*)"), "direction", "in", "", ""
                  )
                )
              ) > 1
            )
            / on (peer) group_left () max by (peer) (fabric:internal:probed_peers) > 0.5
          )
          unless on () 2 * count(count by (peer) (
            (
              max by (peer, module) (
                max by (peer, device, port, direction, module) (
                  label_replace(
                    label_replace(
                      count by (host, device, port, module) (group by (host, peer, module) (fabric:pair:fault{device=""}))
                    , "peer", "$1", "host", "(.*)"), "direction", "out", "", ""
                  )
                )
                or max by (peer, device, port, direction, module) (
                  label_replace(
                    label_replace(label_replace(
                      count by (peer, peer_device, peer_port, module) (group by (host, peer, module) (fabric:pair:fault{device=""}))
                    , "device", "$1", "peer_device", "(.*)"), "port", "$1", "peer_port", "(.*)"), "direction", "in", "", ""
                  )
                )
              ) > 1
            )
            / on (peer) group_left () max by (peer) (fabric:internal:probed_peers) > 0.5
          )) > count(count by (peer) (fabric:internal:probed_peers))
          unless on (peer) last_over_time(fabric:suspect_port:score[15m]) > 0.5
      - record: fabric:port:accounted
        expr: |-
          group by (peer, device, port) (
            max_over_time(fabric:suspect_port:score[15m]) > 0.5
            or last_over_time(fabric_alarm_port_cut_off[1m]) and on (peer_rack, rail) label_replace(last_over_time(fabric:suspect_rack:score[15m]), "peer_rack", "$1", "rack", "(.*)")
          )
      - record: fabric:pair:unexplained
        expr: |-
          max by (host, module, scope, device, port, peer, peer_device, peer_port, cause) (fabric:pair:fault)
          unless on (host, device, port) label_replace(fabric:port:accounted, "host", "$1", "peer", "(.*)")
          unless on (peer, peer_device, peer_port) label_replace(label_replace(fabric:port:accounted, "peer_device", "$1", "device", "(.*)"), "peer_port", "$1", "port", "(.*)")
          unless on (peer) group by (peer) (
            last_over_time(fabric:host:unreachable[15m])
            or fabric:internal:maintenance
            or fabric:internal:portless_failing
          )
          unless on (host) label_replace(
            group by (peer) (
              last_over_time(fabric:host:unreachable[15m])
              or fabric:internal:maintenance
              or fabric:internal:portless_failing
            )
          , "host", "$1", "peer", "(.*)")
          unless on (host, module, scope, device, port, peer, peer_device, peer_port) (fabric:pair:fault{peer_device=""} and on (peer) fabric:port:accounted)
          unless on (host, module, scope, device, port, peer, peer_device, peer_port) (fabric:pair:fault{device=""} and on (host) label_replace(fabric:port:accounted, "host", "$1", "peer", "(.*)"))
      - record: fabric:host:faults
        expr: |-
          max by (job, instance, peer, rack) (
            topk by (instance) (1, fabric:host:info) * on (peer) group_left () sum by (peer) (
              max by (peer, device, port, direction) (
                label_replace(
                  label_replace(
                    count by (host, device, port) (
                      max by (host, module, scope, device, port, peer, peer_device, peer_port) (fabric:pair:fault)
                    )
                  , "peer", "$1", "host", "(.*)"), "direction", "out", "", ""
                )
              )
              or max by (peer, device, port, direction) (
                label_replace(
                  label_replace(label_replace(
                    count by (peer, peer_device, peer_port) (
                      max by (host, module, scope, device, port, peer, peer_device, peer_port) (fabric:pair:fault)
                    )
                  , "device", "$1", "peer_device", "(.*)"), "port", "$1", "peer_port", "(.*)"), "direction", "in", "", ""
                )
              )
            )
            or on (instance) 0 * topk by (instance) (1, fabric:host:info)
          )
      - record: fabric:rack_ports:cut_off
        expr: |-
          clamp_max(
            (
              count by (rack, rail) (
                group by (peer, rack, rail, device, port) (
                  label_replace(last_over_time(fabric_alarm_port_cut_off[1m]), "rack", "$1", "peer_rack", "(.*)")
                  or fabric:internal:slow_across_racks
                )
                unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
                unless on (rack, rail) label_replace(last_over_time(fabric_link_fault_start_timestamp_seconds{peer_rack!=""}[1m]), "rack", "$1", "peer_rack", "(.*)")
              ) > 1.5
            )
            / on (rack, rail) max by (rack, rail) (fabric:internal:rack_ports) > 0.5, 1
          )
      - record: fabric:internal:troubled_cable
        expr: |-
          group by (peer, device, port, switch, switch_port, cable, pci_address) (
            fabric:internal:last_cable
            unless on (peer, device, port) (
              fabric_port_location_info and on (peer) fabric_host_probed_peers > 0
              unless on (peer, device, port) (
                fabric:suspect_port:score or fabric:internal:errors_a_minute or fabric:internal:unjudged or fabric:internal:drift or fabric:port:corrupt or fabric:internal:flaps or fabric:internal:pause_storm
              )
            )
          )
      - record: fabric:internal:cabled_event
        expr: |-
          (
            max by (peer, device, port, rack, event) (
              label_replace(
                max by (peer, device, port) (fabric:port:corrupt) * on (peer) group_left (rack) topk by (peer) (1, fabric:host_rack:info)
                or on (peer, device, port) max by (peer, device, port) (fabric:port:corrupt), "event", "corrupt", "", ""
              )
              or label_replace(fabric:internal:flaps, "event", "flaps", "", "")
              or label_replace(fabric:internal:pause_storm, "event", "storm", "", "")
            )
          ) * on (peer, device, port) group_left (switch, switch_port, cable, pci_address) topk by (peer, device, port) (
            1, group by (peer, device, port, switch, switch_port, cable, pci_address) (fabric:internal:troubled_cable)
          )
          or on (peer, device, port) (
            max by (peer, device, port, rack, event) (
              label_replace(
                max by (peer, device, port) (fabric:port:corrupt) * on (peer) group_left (rack) topk by (peer) (1, fabric:host_rack:info)
                or on (peer, device, port) max by (peer, device, port) (fabric:port:corrupt), "event", "corrupt", "", ""
              )
              or label_replace(fabric:internal:flaps, "event", "flaps", "", "")
              or label_replace(fabric:internal:pause_storm, "event", "storm", "", "")
            )
          )
  - name: fabric_exporter.agent_conditions
    interval: 30s
    rules:
      - record: fabric:pair:untested
        expr: |-
          group by (instance, module, scope, device, port, peer, peer_device, peer_port, reason, side) (
            last_over_time(fabric_probe_trouble{state="untested", reason=~"denied|resources|resolve|agent_unreachable|unsupported|version"}[1m])
            unless on (instance, module, scope, device, port, peer, peer_device, peer_port) last_over_time(fabric_probe_trouble{reason="agent_unreachable", tos!=""}[1m])
          )
      - record: fabric:host:untested
        expr: |-
          sum by (peer, reason) (
            label_replace(
              max by (peer, rack, reason) (
                count by (instance, reason) (
                  group by (instance, module, scope, device, port, peer, peer_device, peer_port, reason) (fabric:pair:untested{side="local"})
                )
                * on (instance) group_left (peer, rack) topk by (instance) (1, fabric:host:info)
              ), "side", "local", "", ""
            )
            or count by (peer, reason) (
              group by (instance, module, scope, device, port, peer, peer_device, peer_port, reason) (fabric:pair:untested{side!="local"})
            )
          )
      - record: fabric:internal:mostly_reached
        expr: |-
          count by (peer) (group by (peer, instance) (fabric:pair:untested{reason="agent_unreachable"}))
          / on (peer) max by (peer) (fabric:internal:probed_peers) < 0.5
      - record: fabric:internal:unscraped
        expr: |-
          topk by (instance) (
            1, group by (instance, peer, rack) (fabric:host:info and on (job, instance) up == 0)
          )
          or on (instance) group by (instance) (up{job=~"(.*/)?fabric[-_]exporter"} == 0)
      - record: fabric:internal:stale_peers
        expr: |-
          label_replace(
            count by (prober) (
              group by (prober, peer) (
                last_over_time(fabric_alarm_peer_unreachable[1m])
                unless on (peer) (fabric:host:unreachable or fabric:host:info)
              )
            )
          , "peer", "$1", "prober", "(.*)")
      - record: fabric:internal:refused_config
        expr: |-
          time() - max by (peer, rack) (
            max by (instance) (
              fabric_exporter_config_last_reload_success_timestamp_seconds and on (instance) fabric_exporter_config_last_reload_successful == 0
            )
            * on (instance) group_left (peer, rack) topk by (instance) (1, fabric:host:info)
          )
      - record: fabric:internal:too_old
        expr: |-
          max by (peer, rack) (
            max by (instance) (fabric_mesh_peers unless on (instance) fabric_host_probed_peers)
            * on (instance) group_left (peer, rack) topk by (instance) (1, fabric:host:info)
          )
      - record: fabric:internal:maintenance_since
        expr: |-
          min by (peer) (
            (last_over_time(fabric:internal:maintenance_since[1h]) and on (peer) fabric:internal:maintenance)
            or on (peer) fabric:internal:maintenance * time()
          )
      - record: fabric:internal:maintenance_overlong
        expr: |-
          time() - min by (peer) (
            fabric:internal:maintenance_since
            or label_replace(
              max by (peer, rack) (
                min by (instance) (fabric_host_maintenance_start_timestamp_seconds)
                * on (instance) group_left (peer, rack) topk by (instance) (1, fabric:host:info)
              ), "by", "command", "", ""
            )
          ) > 604800
  - name: fabric_exporter.rds_conditions
    interval: 30s
    rules:
      - record: fabric:pair:failing
        expr: group by (instance, module, scope, device, port, peer, peer_device, peer_port, local, remote, tos) (last_over_time(fabric_probe_success[1m]) == 0)
      - record: fabric:rds_address:info
        expr: |-
          topk by (address) (
            1, group by (address, peer, rack) (
              max by (peer, rack, address) (
                group by (instance, address) (
                  label_replace(group by (instance, local) (fabric_rds_connection_up), "address", "$1", "local", "(.*)")
                )
                * on (instance) group_left (peer, rack) topk by (instance) (1, fabric:host:info)
              )
              or on (address) (last_over_time(fabric:rds_address:info[1h]) and on (peer) fabric:host:info)
            )
          )
      - record: fabric:rds_link:down_timestamp_seconds
        expr: |-
          max by (local, remote, tos) (
            time() * group by (local, remote, tos) (max_over_time(fabric_rds_connection_up[2m]) == 1)
            or on (local, remote, tos) last_over_time(fabric:rds_link:down_timestamp_seconds[1h]) > time() - 86400
          )
          and on (local, remote, tos) last_over_time(fabric_rds_connection_up[1m]) == 0
      - record: fabric:rds_link:fault
        expr: |-
          (
            label_replace(
              group by (local, remote) (fabric:rds_link:down_timestamp_seconds), "cause", "down", "", ""
            )
            or label_replace(
              group by (local, remote) (
                fabric:pair:failing{remote!=""}
                unless on (local, remote, tos) (
                  last_over_time(fabric_rds_connection_up[1m]) == 0 unless on (local, remote, tos) fabric:rds_link:down_timestamp_seconds
                )
              ), "cause", "silent", "", ""
            )
            or label_replace(
              group by (local, remote) (
                min_over_time(fabric_rds_queue_messages{queue="send"}[2m]) > 0
                and on (instance, local, remote, tos) last_over_time(fabric_rds_connection_up[1m]) == 1
              ), "cause", "backlog", "", ""
            )
          )
          unless on (local) label_replace(
            fabric:rds_address:info and on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
          , "local", "$1", "address", "(.*)")
          unless on (remote) label_replace(
            fabric:rds_address:info and on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
          , "remote", "$1", "address", "(.*)")
      - record: fabric:rds_address:faults
        expr: |-
          count by (address, cause) (
            group by (address, other, cause) (
              label_replace(label_replace(fabric:rds_link:fault, "address", "$1", "local", "(.*)"), "other", "$1", "remote", "(.*)")
              or label_replace(label_replace(fabric:rds_link:fault, "address", "$1", "remote", "(.*)"), "other", "$1", "local", "(.*)")
            )
          )
      - record: fabric:rds_address:most
        expr: |-
          max by (address, cause) (
            fabric:rds_address:faults > on (cause) group_left () max by (cause) (fabric:rds_address:faults) / 2
          )
      - record: fabric:internal:rds_explaining
        expr: |-
          max by (address, cause) (
            fabric:rds_address:most > 1
            or on (address, cause) fabric:rds_address:faults{cause=~"down|silent"} and on (address) max_over_time(fabric:rds_address:most{cause=~"down|silent"}[15m]) > 1
          )
      - record: fabric:rds_address:blamed
        expr: |-
          max by (address, cause) (fabric:internal:rds_explaining)
          or on (address, cause) count by (address, cause) (
            group by (address, other, cause) (
              label_replace(label_replace(
                fabric:rds_link:fault
                unless on (local, cause) label_replace(fabric:internal:rds_explaining, "local", "$1", "address", "(.*)")
                unless on (remote, cause) label_replace(fabric:internal:rds_explaining, "remote", "$1", "address", "(.*)")
              , "address", "$1", "local", "(.*)"), "other", "$1", "remote", "(.*)")
              or label_replace(label_replace(
                fabric:rds_link:fault
                unless on (local, cause) label_replace(fabric:internal:rds_explaining, "local", "$1", "address", "(.*)")
                unless on (remote, cause) label_replace(fabric:internal:rds_explaining, "remote", "$1", "address", "(.*)")
              , "address", "$1", "remote", "(.*)"), "other", "$1", "local", "(.*)")
            )
          )
      - record: fabric:internal:rds_resets
        expr: |-
          round(
            max by (peer, rack) (
              max by (instance) (
                increase(fabric_rds_stat_total{stat="conn_reset"}[15m]) and on (instance) changes(fabric_rds_stat_total{stat="conn_reset"}[15m]) >= 3
                unless on (instance) min_over_time(fabric_rds_connection_up[15m]) == 0
                unless on (instance) (
                  fabric_rds_connection_up unless on (instance, local, remote, tos) last_over_time(fabric_rds_connection_up[1m] offset 15m)
                )
                unless on (instance) (
                  last_over_time(fabric:pair:failing[15m])
                  and on (remote) label_replace(last_over_time(fabric:rds_address:blamed{cause="silent"}[15m]), "remote", "$1", "address", "(.*)")
                )
                unless on (instance) (
                  last_over_time(fabric:pair:failing[15m])
                  and on (local) label_replace(last_over_time(fabric:rds_address:blamed{cause="silent"}[15m]), "local", "$1", "address", "(.*)")
                )
                or resets(fabric_rds_connection_up[15m])
              )
              * on (instance) group_left (peer, rack) topk by (instance) (1, fabric:host:info)
            )
          ) >= 3
  - name: fabric_exporter.counters
    interval: 1m30s
    rules:
      - record: fabric:internal:flaps
        expr: |-
          round(
            max by (peer, rack, device, port) (
              max by (instance, device, port) (
                increase(fabric_port_link_downs_total[15m]) >= 2.5 unless on (instance, device, port) resets(fabric_port_link_downs_total[15m]) > 0
                or increase(fabric_port_events_total{event="down"}[15m]) >= 2.5
              )
              * on (instance) group_left (peer, rack) topk by (instance) (1, fabric:host:info)
            )
          )
      - record: fabric:internal:errors_a_minute
        expr: |-
          60 * max by (peer, rack, device, port) (
            max by (instance, device, port) (
              label_replace(
                rate(fabric_port_physical_errors_total[2m]) > 0, "counter", "physical", "", ""
              )
              or rate(fabric_port_receive_errors_total[2m]) > 0
            )
            * on (instance) group_left (peer, rack) topk by (instance) (1, fabric:host:info)
          )
      - record: fabric:internal:pause_storm
        expr: |-
          max by (peer, rack, device, port) (
            max by (instance, device, port) (
              rate(fabric_port_all_pause_frames_total[2m]) and on (instance, device, port) increase(fabric_port_pause_storm_errors_total[15m]) > 0
            )
            * on (instance) group_left (peer, rack) topk by (instance) (1, fabric:host:info)
          )
          or max by (peer, rack, device, port) (
            max by (instance, device, port) (
              rate(fabric_port_all_pause_frames_total[2m]) > 500
              or rate(fabric_port_all_pause_frames_total[2m]) and on (instance, device, port) rate(fabric_port_all_paused_seconds_total[2m]) > 0.5
            )
            * on (instance) group_left (peer, rack) topk by (instance) (1, fabric:host:info)
          ) and on (peer, device, port) fabric:suspect_port:score > 0.5
      - record: fabric:internal:device_stuck
        expr: |-
          max by (peer, rack, device) (
            min by (instance, device) (last_over_time(fabric_device_responsive[1m]) == 0)
            * on (instance) group_left (peer, rack) topk by (instance) (1, fabric:host:info)
          )
      - record: fabric:internal:unjudged
        expr: |-
          max by (peer, rack, rail, device, port) (
            label_replace(last_over_time(fabric_alarm_port_unjudged[1m]), "rack", "$1", "peer_rack", "(.*)")
          )
      - record: fabric:internal:missing_ports
        expr: |-
          max by (peer, rack) (
            max by (instance) (last_over_time(fabric_host_missing_ports[1m]) > 0)
            * on (instance) group_left (peer, rack) topk by (instance) (1, fabric:host:info)
          )
  - name: fabric_exporter.inventory
    interval: 3m
    rules:
      - record: fabric:port:up
        expr: |-
          max by (peer, rack, device, port) (
            max by (instance, device, port) (last_over_time(fabric_port_up[1m]))
            * on (instance) group_left (peer, rack) topk by (instance) (1, fabric:host:info)
          )
      - record: fabric:port:info
        expr: |-
          topk by (peer, device, port) (
            1, max by (peer, rack, device, port, rail, link_layer, model) (
              max by (instance, device, port, rail, link_layer, model) (last_over_time(fabric_port_info[1m]))
              * on (instance) group_left (peer, rack) topk by (instance) (1, fabric:host:info)
            )
            and on (peer, device, port) fabric:port:up == 1
          )
      - record: fabric:port:last_up_timestamp_seconds
        expr: |-
          topk by (peer, device, port) (
            1, max by (peer, rack, rail, device, port) (
              fabric:port:info * time()
              or on (peer, device, port) last_over_time(fabric:port:last_up_timestamp_seconds[1h]) > time() - 259200
            )
          )
      - record: fabric:port:down_seconds
        expr: |-
          time() - max by (peer, rack, rail, device, port) (
            fabric:port:last_up_timestamp_seconds
            and on (peer, device, port) fabric:port:up == 0
          )
      - record: fabric:port:vanished_seconds
        expr: |-
          time() - max by (peer, rack, rail, device, port) (
            fabric:port:last_up_timestamp_seconds
            unless on (peer, device, port) fabric:port:up
            unless on (peer, device) fabric:internal:device_stuck
            and on (peer) max by (peer, rack) (
              max by (instance) (
                last_over_time(fabric_collector_success{collector="ports"}[1m]) == 1 or last_over_time(fabric_device_responsive[1m])
              )
              * on (instance) group_left (peer, rack) topk by (instance) (1, fabric:host:info)
            )
          )
      - record: fabric:internal:rack_ports
        expr: |-
          count by (rack, rail) (
            group by (peer, rack, rail, device, port) (
              fabric:port:last_up_timestamp_seconds{rack!=""}
              unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
            )
          )
      - record: fabric:port:rate_bytes_per_second
        expr: |-
          max by (peer, rack, device, port) (
            max by (instance, device, port) (last_over_time(fabric_port_rate_bytes_per_second[1m]) > 0)
            * on (instance) group_left (peer, rack) topk by (instance) (1, fabric:host:info)
          )
      - record: fabric:internal:rate_low
        expr: |-
          max by (peer, rack, rail, device, port) (
            fabric:port:info
            * on (peer, device, port) group_left () max by (peer, device, port) (
              fabric:port:rate_bytes_per_second
              / on (peer, device, port) group_left () max by (peer, device, port) (last_over_time(fabric:port_rate:best[1h])) < 1
            )
          )
      - record: fabric:internal:pcie_width_low
        expr: |-
          max by (peer, rack, device) (
            max by (instance, device) (last_over_time(fabric_device_pcie_width_lanes[1m]))
            * on (instance) group_left (peer, rack) topk by (instance) (1, fabric:host:info)
          )
          / on (peer, device) group_left () max by (peer, device) (last_over_time(fabric:device_pcie_width:best[1h])) < 1
      - record: fabric:internal:incidents
        expr: |-
          round(
            max by (peer, rack, device, port) (
              max by (instance, device, port) (increase(fabric_port_incidents_total[15m]) > 0)
              * on (instance) group_left (peer, rack) topk by (instance) (1, fabric:host:info)
            )
          )
      - record: fabric:internal:last_cable
        expr: |-
          topk by (peer, device, port) (
            1, max by (peer, device, port, switch, switch_port, cable, pci_address) (
              label_replace(label_replace(label_replace(fabric_port_location_info, "switch", "$1", "exported_switch", "(.+)"), "switch_port", "$1", "exported_switch_port", "(.+)"), "cable", "$1", "exported_cable", "(.+)") * time()
              or on (peer, device, port) (
                last_over_time(fabric:internal:last_cable[1h]) > time() - 259200
                unless on (peer, device, port) fabric:port:up == 1
              )
            )
          )
      - record: fabric:internal:settings
        expr: |-
          count by (rail, model, firmware, mtu, pfc, dscp) (
            topk by (peer, device, port) (
              1, group by (peer, device, port, rail, model, firmware, mtu, pfc, dscp) (
                label_replace(label_replace(last_over_time(fabric_port_settings_info[1m]), "mtu", "$1", "exported_mtu", "(.+)"), "pfc", "$1", "exported_pfc", "(.+)")
              )
            )
          )
      - record: fabric:internal:setting_values
        expr: |-
          sum by (rail, model, setting, value) (
            max by (rail, model, firmware, mtu, pfc, dscp, setting, value) (
              label_replace(
                label_replace(fabric:internal:settings{firmware!=""}, "value", "$1", "firmware", "(.*)"), "setting", "firmware", "", ""
              )
              or label_replace(
                label_replace(fabric:internal:settings{mtu!=""}, "value", "$1", "mtu", "(.*)"), "setting", "mtu", "", ""
              )
              or label_replace(
                label_replace(fabric:internal:settings{pfc!=""}, "value", "$1", "pfc", "(.*)"), "setting", "pfc", "", ""
              )
              or label_replace(
                label_replace(fabric:internal:settings{dscp!=""}, "value", "$1", "dscp", "(.*)"), "setting", "dscp", "", ""
              )
            )
          )
      - record: fabric:internal:usual_setting
        expr: |-
          topk by (rail, model, setting) (1, max by (rail, model, setting, value) (fabric:internal:setting_values)) >= 3
          >= on (rail, model, setting) group_left () 0.9 * (sum by (rail, model, setting) (max by (rail, model, setting, value) (fabric:internal:setting_values)) - 1)
      - record: fabric:internal:unusual_settings
        expr: |-
          topk by (peer, device, port) (
            1, group by (peer, device, port, rail, model, firmware, mtu, pfc, dscp) (
              label_replace(label_replace(last_over_time(fabric_port_settings_info[1m]), "mtu", "$1", "exported_mtu", "(.+)"), "pfc", "$1", "exported_pfc", "(.+)")
            )
          )
          unless on (rail, model, firmware, mtu, pfc, dscp) topk by (rail, model) (1, fabric:internal:settings)
      - record: fabric:internal:drift
        expr: |-
          group by (peer, device, port, rail, model, setting, value) (
            label_replace(
              label_replace(fabric:internal:unusual_settings{firmware!=""}, "value", "$1", "firmware", "(.*)"), "setting", "firmware", "", ""
            )
            or label_replace(
              label_replace(fabric:internal:unusual_settings{mtu!=""}, "value", "$1", "mtu", "(.*)"), "setting", "mtu", "", ""
            )
            or label_replace(
              label_replace(fabric:internal:unusual_settings{pfc!=""}, "value", "$1", "pfc", "(.*)"), "setting", "pfc", "", ""
            )
            or label_replace(
              label_replace(fabric:internal:unusual_settings{dscp!=""}, "value", "$1", "dscp", "(.*)"), "setting", "dscp", "", ""
            )
          )
          * on (rail, model, setting) group_left (usual) topk by (rail, model, setting) (
            1, max by (rail, model, setting, usual) (label_replace(fabric:internal:usual_setting, "usual", "$1", "value", "(.*)"))
          )
          unless on (rail, model, setting, value) fabric:internal:usual_setting
  - name: fabric_exporter.performance
    interval: 3m45s
    rules:
      - record: fabric:port:load
        expr: |-
          max by (peer, rack, device, port) (
            max by (instance, device, port) (
              max by (instance, device, port) (
                label_replace(rate(fabric_port_transmit_bytes_total[2m]), "direction", "out", "", "")
                or rate(fabric_port_receive_bytes_total[2m])
              )
              or on (instance, device, port) max by (instance, device, port) (
                label_replace(rate(fabric_port_transmit_packets_total[2m]), "direction", "out", "", "")
                or rate(fabric_port_receive_packets_total[2m])
              ) * on (instance, device, port) max by (instance, device, port) (last_over_time(fabric_port_netdev_mtu_bytes[1m]))
            )
            * on (instance) group_left (peer, rack) topk by (instance) (1, fabric:host:info)
          )
          / on (peer, device, port) group_left () max by (peer, device, port) (fabric:port:rate_bytes_per_second)
      - record: fabric:port:loaded
        expr: group by (peer, device, port) (fabric:port:load > 0.25 or max_over_time(fabric:port:load[2m]) > 0.25)
      - record: fabric:port:busy
        expr: |-
          group by (peer, device, port) (
            fabric:port:loaded
            or max by (peer, rack, device, port) (
              max by (instance, device, port) (last_over_time(fabric_port_peers_busy[2m]))
              * on (instance) group_left (peer, rack) topk by (instance) (1, fabric:host:info)
            )
          )
      - record: fabric:port:class
        expr: |-
          topk by (peer, device, port) (
            1, max by (peer, device, port, link_layer, model, rate) (
              fabric:port:info
              * on (peer, device, port) group_left (rate) topk by (peer, device, port) (
                1, 0 * count_values by (peer, device, port) ("rate", fabric:port:rate_bytes_per_second) + 1
                or on (peer, device, port) fabric:port:info
              )
            )
          )
      - record: fabric:port_rtt:median
        expr: |-
          label_replace(
            max by (peer, device, port, module, scope) (
              max by (instance, device, port, module, scope) (last_over_time(fabric_port_rtt_seconds[1m]))
              * on (instance) group_left (peer) topk by (instance) (1, fabric:host:info)
            ), "direction", "out", "", ""
          )
      - record: fabric:port_rtt:slowdown
        expr: |-
          max by (peer, device, port, module, scope, direction) (
            (
              fabric:port_rtt:median
              unless on (peer, device, port) fabric:port:busy
              unless on (peer, device, port) (fabric:port_rtt:median{device=""} and on (peer) fabric:port:busy)
            ) / on (peer, device, port, module, scope, direction) group_left () max by (peer, device, port, module, scope, direction) (last_over_time(fabric:port_rtt:baseline[1h]))
          )
      - record: fabric:port_rtt:fleet_slowdown
        expr: quantile by (module, scope, direction) (0.5, fabric:port_rtt:slowdown)
      - record: fabric:port_rtt:regressed
        expr: |-
          max by (peer, device, port, module) (min by (peer, device, port, module, direction) (fabric:port_rtt:slowdown > 1))
          and on (peer, device, port, module) max by (peer, device, port, module) (
            min by (peer, device, port, module, direction) (
              fabric:port_rtt:slowdown / on (module, scope, direction) group_left () clamp_min(max by (module, scope, direction) (fabric:port_rtt:fleet_slowdown), 1)
            ) > 1.5
            unless on (peer, device, port, module, direction) (
              label_replace(
                max by (peer, device, port, module) (
                  max by (instance, device, port, module) (last_over_time(fabric_port_few_pairs[1m]))
                  * on (instance) group_left (peer) topk by (instance) (1, fabric:host:info)
                ), "direction", "out", "", ""
              )
            )
          )
      - record: fabric:port_rtt:typical
        expr: |-
          quantile by (module, scope, direction, link_layer, model, rate) (
            0.5, (
              (
                fabric:port_rtt:median
                unless on (peer, device, port) fabric:port:busy
                unless on (peer, device, port) (fabric:port_rtt:median{device=""} and on (peer) fabric:port:busy)
              )
              * on (peer, device, port) group_left (link_layer, model, rate) topk by (peer, device, port) (1, fabric:port:class)
            )
          )
          and on (link_layer, model, rate) count by (link_layer, model, rate) (fabric:port:class unless on (peer, device, port) fabric:port:busy) >= 3
      - record: fabric:port_rtt:outlier
        expr: |-
          max by (peer, device, port, module) (
            min by (peer, device, port, module, direction) (
              (
                (
                  fabric:port_rtt:median
                  unless on (peer, device, port) fabric:port:busy
                  unless on (peer, device, port) (fabric:port_rtt:median{device=""} and on (peer) fabric:port:busy)
                )
                * on (peer, device, port) group_left (link_layer, model, rate) topk by (peer, device, port) (1, fabric:port:class)
              ) / on (module, scope, direction, link_layer, model, rate) group_left () max by (module, scope, direction, link_layer, model, rate) (fabric:port_rtt:typical)
            ) > 1.5
            unless on (peer, device, port, module, direction) (
              label_replace(
                max by (peer, device, port, module) (
                  max by (instance, device, port, module) (last_over_time(fabric_port_few_pairs[1m]))
                  * on (instance) group_left (peer) topk by (instance) (1, fabric:host:info)
                ), "direction", "out", "", ""
              )
            )
          )
      - record: fabric:port_bandwidth:median
        expr: |-
          max by (peer, device, port, direction, module, scope) (
            label_replace(
              label_replace(
                quantile by (host, device, port, module, scope) (
                  0.5, max by (host, module, scope, device, port, peer, peer_device, peer_port) (
                    max by (instance, module, scope, device, port, peer, peer_device, peer_port) (last_over_time(fabric_probe_bandwidth_bytes_per_second[1m]))
                    * on (instance) group_left (host) label_replace(topk by (instance) (1, fabric:host:info), "host", "$1", "peer", "(.*)")
                  )
                  unless on (peer, peer_device, peer_port) label_replace(label_replace(fabric:port:loaded, "peer_device", "$1", "device", "(.*)"), "peer_port", "$1", "port", "(.*)")
                )
              , "peer", "$1", "host", "(.*)"), "direction", "out", "", ""
            )
          )
          or max by (peer, device, port, direction, module, scope) (
            label_replace(
              label_replace(label_replace(
                quantile by (peer, peer_device, peer_port, module, scope) (
                  0.5, max by (host, module, scope, device, port, peer, peer_device, peer_port) (
                    max by (instance, module, scope, device, port, peer, peer_device, peer_port) (last_over_time(fabric_probe_bandwidth_bytes_per_second[1m]))
                    * on (instance) group_left (host) label_replace(topk by (instance) (1, fabric:host:info), "host", "$1", "peer", "(.*)")
                  )
                  unless on (host, device, port) label_replace(fabric:port:loaded, "host", "$1", "peer", "(.*)")
                )
              , "device", "$1", "peer_device", "(.*)"), "port", "$1", "peer_port", "(.*)"), "direction", "in", "", ""
            )
          )
      - record: fabric:port_bandwidth:slowdown
        expr: |-
          max by (peer, device, port, module, scope, direction) (
            1 / (
              (
                fabric:port_bandwidth:median
                unless on (peer, device, port) fabric:port:busy
                unless on (peer, device, port) (fabric:port_bandwidth:median{device=""} and on (peer) fabric:port:busy)
              ) / on (peer, device, port, module, scope, direction) group_left () max by (peer, device, port, module, scope, direction) (last_over_time(fabric:port_bandwidth:baseline[1h]))
            )
          )
      - record: fabric:port_bandwidth:fleet_slowdown
        expr: quantile by (module, scope, direction) (0.5, fabric:port_bandwidth:slowdown)
      - record: fabric:port_bandwidth:regressed
        expr: |-
          max by (peer, device, port, module) (
            min by (peer, device, port, module, direction) (fabric:port_bandwidth:slowdown > 1)
          )
          and on (peer, device, port, module) max by (peer, device, port, module) (
            min by (peer, device, port, module, direction) (
              fabric:port_bandwidth:slowdown / on (module, scope, direction) group_left () clamp_min(max by (module, scope, direction) (fabric:port_bandwidth:fleet_slowdown), 1)
            ) > 1.3
            unless on (peer, device, port, module, direction) (
              (
                max by (peer, device, port, direction, module) (
                  label_replace(
                    label_replace(
                      count by (host, device, port, module) (
                        max by (host, module, scope, device, port, peer, peer_device, peer_port) (
                          max by (instance, module, scope, device, port, peer, peer_device, peer_port) (last_over_time(fabric_probe_bandwidth_bytes_per_second[1m]))
                          * on (instance) group_left (host) label_replace(topk by (instance) (1, fabric:host:info), "host", "$1", "peer", "(.*)")
                        )
                      )
                    , "peer", "$1", "host", "(.*)"), "direction", "out", "", ""
                  )
                )
                or max by (peer, device, port, direction, module) (
                  label_replace(
                    label_replace(label_replace(
                      count by (peer, peer_device, peer_port, module) (
                        max by (host, module, scope, device, port, peer, peer_device, peer_port) (
                          max by (instance, module, scope, device, port, peer, peer_device, peer_port) (last_over_time(fabric_probe_bandwidth_bytes_per_second[1m]))
                          * on (instance) group_left (host) label_replace(topk by (instance) (1, fabric:host:info), "host", "$1", "peer", "(.*)")
                        )
                      )
                    , "device", "$1", "peer_device", "(.*)"), "port", "$1", "peer_port", "(.*)"), "direction", "in", "", ""
                  )
                )
              ) < 3
            )
          )
      - record: fabric:port_bandwidth:typical
        expr: |-
          quantile by (module, scope, direction, link_layer, model, rate) (
            0.5, (
              (
                fabric:port_bandwidth:median
                unless on (peer, device, port) fabric:port:busy
                unless on (peer, device, port) (fabric:port_bandwidth:median{device=""} and on (peer) fabric:port:busy)
              )
              * on (peer, device, port) group_left (link_layer, model, rate) topk by (peer, device, port) (1, fabric:port:class)
            )
          )
          and on (link_layer, model, rate) count by (link_layer, model, rate) (fabric:port:class unless on (peer, device, port) fabric:port:busy) >= 3
      - record: fabric:port_bandwidth:outlier
        expr: |-
          max by (peer, device, port, module) (
            min by (peer, device, port, module, direction) (
              1 / (
                (
                  (
                    fabric:port_bandwidth:median
                    unless on (peer, device, port) fabric:port:busy
                    unless on (peer, device, port) (fabric:port_bandwidth:median{device=""} and on (peer) fabric:port:busy)
                  )
                  * on (peer, device, port) group_left (link_layer, model, rate) topk by (peer, device, port) (1, fabric:port:class)
                ) / on (module, scope, direction, link_layer, model, rate) group_left () max by (module, scope, direction, link_layer, model, rate) (fabric:port_bandwidth:typical)
              )
            ) > 1.3
            unless on (peer, device, port, module, direction) (
              (
                max by (peer, device, port, direction, module) (
                  label_replace(
                    label_replace(
                      count by (host, device, port, module) (
                        max by (host, module, scope, device, port, peer, peer_device, peer_port) (
                          max by (instance, module, scope, device, port, peer, peer_device, peer_port) (last_over_time(fabric_probe_bandwidth_bytes_per_second[1m]))
                          * on (instance) group_left (host) label_replace(topk by (instance) (1, fabric:host:info), "host", "$1", "peer", "(.*)")
                        )
                      )
                    , "peer", "$1", "host", "(.*)"), "direction", "out", "", ""
                  )
                )
                or max by (peer, device, port, direction, module) (
                  label_replace(
                    label_replace(label_replace(
                      count by (peer, peer_device, peer_port, module) (
                        max by (host, module, scope, device, port, peer, peer_device, peer_port) (
                          max by (instance, module, scope, device, port, peer, peer_device, peer_port) (last_over_time(fabric_probe_bandwidth_bytes_per_second[1m]))
                          * on (instance) group_left (host) label_replace(topk by (instance) (1, fabric:host:info), "host", "$1", "peer", "(.*)")
                        )
                      )
                    , "device", "$1", "peer_device", "(.*)"), "port", "$1", "peer_port", "(.*)"), "direction", "in", "", ""
                  )
                )
              ) < 3
            )
          )
      - record: fabric:internal:slow_across_racks
        expr: |-
          group by (peer, rack, rail, device, port) (
            fabric:port:info
            and on (peer, device, port) (
              fabric:port_rtt:slowdown{scope="cross_rack"} > 1.5
              or fabric:port_bandwidth:slowdown{scope="cross_rack"} > 1.3
            )
          )
  - name: fabric_exporter.baselines
    interval: 20m
    rules:
      - record: fabric:port_rtt:sample
        expr: |-
          max by (peer, device, port, module, scope, direction) (fabric:port_rtt:median)
          unless on (peer, device, port, module, scope, direction) fabric:port_rtt:slowdown > 1.5
          unless on (peer, device, port) (fabric:port:busy or fabric:suspect_port:score > 0.5)
      - record: fabric:port_rtt:baseline
        expr: |-
          max by (peer, device, port, module, scope, direction) (
            quantile_over_time(0.5, fabric:port_rtt:sample[3d]) and on (peer, device, port, module, scope, direction) count_over_time(fabric:port_rtt:sample[3d]) >= 3
          )
      - record: fabric:port_bandwidth:sample
        expr: |-
          max by (peer, device, port, module, scope, direction) (fabric:port_bandwidth:median)
          unless on (peer, device, port, module, scope, direction) fabric:port_bandwidth:slowdown > 1.3
          unless on (peer, device, port) (fabric:port:busy or fabric:suspect_port:score > 0.5)
      - record: fabric:port_bandwidth:baseline
        expr: |-
          max by (peer, device, port, module, scope, direction) (
            quantile_over_time(0.5, fabric:port_bandwidth:sample[3d]) and on (peer, device, port, module, scope, direction) count_over_time(fabric:port_bandwidth:sample[3d]) >= 3
          )
      - record: fabric:port_rate:sample
        expr: max by (peer, device, port) (min_over_time(fabric:port:rate_bytes_per_second[6m]))
      - record: fabric:port_rate:best
        expr: max by (peer, device, port) (max_over_time(fabric:port_rate:sample[3d]))
      - record: fabric:device_pcie_width:sample
        expr: |-
          max by (peer, device) (
            max by (peer, rack, device) (
              max by (instance, device) (fabric_device_pcie_width_lanes)
              * on (instance) group_left (peer, rack) topk by (instance) (1, fabric:host:info)
            )
          )
      - record: fabric:device_pcie_width:best
        expr: max by (peer, device) (max_over_time(fabric:device_pcie_width:sample[3d]))
  - name: fabric_exporter.warnings
    interval: 30s
    rules:
      - alert: FabricPortFlapping
        expr: |-
          topk by (peer, device, port) (
            1, max by (peer, device, port, rack, switch, switch_port, cable, pci_address) (fabric:internal:cabled_event{event="flaps"})
          )
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          cable: ""
          component: fabric
          pci_address: ""
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricportflapping
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }}{{ if $labels.pci_address }} ({{ $labels.pci_address }}{{ with $labels.rail }}, rail {{ . }}{{ end }}){{ else if $labels.rail }} (rail {{ $labels.rail }}){{ end }}{{ with $labels.switch }} <-> {{ . }}{{ end }}{{ with $labels.switch_port }} {{ . }}{{ end }}{{ with $labels.cable }}, cable {{ . }}{{ end }}: went down {{ $value }} times within 15m.'
      - alert: FabricPauseStorm
        expr: |-
          topk by (peer, device, port) (
            1, max by (peer, device, port, rack, switch, switch_port, cable, pci_address) (fabric:internal:cabled_event{event="storm"})
          )
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          cable: ""
          component: fabric
          pci_address: ""
          severity: critical
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricpausestorm
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }}{{ if $labels.pci_address }} ({{ $labels.pci_address }}{{ with $labels.rail }}, rail {{ . }}{{ end }}){{ else if $labels.rail }} (rail {{ $labels.rail }}){{ end }}{{ with $labels.switch }} <-> {{ . }}{{ end }}{{ with $labels.switch_port }} {{ . }}{{ end }}{{ with $labels.cable }}, cable {{ . }}{{ end }}: a pause storm, with {{ printf "%.0f" $value }} pause frames a second.'
      - alert: FabricPCIeWidthLow
        expr: |-
          topk by (peer, device) (1, max by (peer, device, rack) (fabric:internal:pcie_width_low))
          and on (peer, device) fabric:internal:pcie_width_low offset 1m30s
          and on (peer, device) fabric:internal:pcie_width_low offset 3m
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          component: fabric
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricpciewidthlow
          summary: '{{ $labels.peer }} {{ $labels.device }} has {{ $value | humanizePercentage }} of the PCIe lanes that it had.'
      - alert: FabricPhysicalErrors
        expr: |-
          (
            (
              topk by (peer, device, port) (1, max by (peer, device, port, rack) (fabric:internal:errors_a_minute))
              and on (peer, device, port) fabric:internal:errors_a_minute offset 1m30s
              and on (peer, device, port) fabric:internal:errors_a_minute offset 3m
            ) * on (peer, device, port) group_left (switch, switch_port, cable, pci_address) topk by (peer, device, port) (
              1, group by (peer, device, port, switch, switch_port, cable, pci_address) (fabric:internal:troubled_cable)
            )
            or on (peer, device, port) (
              topk by (peer, device, port) (1, max by (peer, device, port, rack) (fabric:internal:errors_a_minute))
              and on (peer, device, port) fabric:internal:errors_a_minute offset 1m30s
              and on (peer, device, port) fabric:internal:errors_a_minute offset 3m
            )
          )
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          cable: ""
          component: fabric
          pci_address: ""
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricphysicalerrors
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }}{{ if $labels.pci_address }} ({{ $labels.pci_address }}{{ with $labels.rail }}, rail {{ . }}{{ end }}){{ else if $labels.rail }} (rail {{ $labels.rail }}){{ end }}{{ with $labels.switch }} <-> {{ . }}{{ end }}{{ with $labels.switch_port }} {{ . }}{{ end }}{{ with $labels.cable }}, cable {{ . }}{{ end }}: damaged symbols or packets keep arriving, {{ printf "%.1f" $value }} a minute.'
      - alert: FabricDeviceStuck
        expr: |-
          topk by (peer, device) (1, max by (peer, device, rack) (fabric:internal:device_stuck))
          and on (peer, device) fabric:internal:device_stuck offset 1m30s
          and on (peer, device) fabric:internal:device_stuck offset 3m
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          component: fabric
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricdevicestuck
          summary: The files of {{ $labels.peer }} {{ $labels.device }} have not been read in time for 3m.
      - alert: FabricPortUnjudged
        expr: |-
          (
            (
              topk by (peer, device, port, rail) (1, max by (peer, device, port, rail, rack) (fabric:internal:unjudged))
              and on (peer, device, port, rail) fabric:internal:unjudged offset 1m30s
              and on (peer, device, port, rail) fabric:internal:unjudged offset 3m
            ) * on (peer, device, port) group_left (switch, switch_port, cable, pci_address) topk by (peer, device, port) (
              1, group by (peer, device, port, switch, switch_port, cable, pci_address) (fabric:internal:troubled_cable)
            )
            or on (peer, device, port) (
              topk by (peer, device, port, rail) (1, max by (peer, device, port, rail, rack) (fabric:internal:unjudged))
              and on (peer, device, port, rail) fabric:internal:unjudged offset 1m30s
              and on (peer, device, port, rail) fabric:internal:unjudged offset 3m
            )
          )
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          cable: ""
          component: fabric
          pci_address: ""
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricportunjudged
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }}{{ if $labels.pci_address }} ({{ $labels.pci_address }}{{ with $labels.rail }}, rail {{ . }}{{ end }}){{ else if $labels.rail }} (rail {{ $labels.rail }}){{ end }}{{ with $labels.switch }} <-> {{ . }}{{ end }}{{ with $labels.switch_port }} {{ . }}{{ end }}{{ with $labels.cable }}, cable {{ . }}{{ end }}: no verdict for 3m, so nothing shows that it passes packets.'
      - alert: FabricPortsMissing
        expr: |-
          topk by (peer) (1, max by (peer, rack) (fabric:internal:missing_ports))
          and on (peer) fabric:internal:missing_ports offset 1m30s
          and on (peer) fabric:internal:missing_ports offset 3m
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          component: fabric
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricportsmissing
          summary: For 3m, {{ $labels.peer }} has lacked {{ $value }} of the ports that its configuration expects, or has had them at a lower rate or MTU.
      - alert: FabricSwitchLoss
        expr: count(max by (host, module, scope, device, port, peer, peer_device, peer_port, cause) (fabric:pair:unexplained) and on (host, module, scope, device, port, peer, peer_device, peer_port) fabric:pair:unexplained offset 1m30s and on (host, module, scope, device, port, peer, peer_device, peer_port) fabric:pair:unexplained offset 3m)
        labels:
          component: fabric
          severity: warning
        annotations:
          description: |-
            {{ range query "topk(20, max by (host, module, scope, device, port, peer, peer_device, peer_port, cause) (fabric:pair:unexplained) and on (host, module, scope, device, port, peer, peer_device, peer_port) fabric:pair:unexplained offset 1m30s and on (host, module, scope, device, port, peer, peer_device, peer_port) fabric:pair:unexplained offset 3m)" | sortByLabel "peer" | sortByLabel "host" }}{{ .Labels.host }} {{ .Labels.device }} to {{ .Labels.peer }} {{ .Labels.peer_device }}, {{ .Labels.module }}: {{ .Labels.cause }} {{ .Value | humanizePercentage }}
            {{ end }}
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricswitchloss
          summary: '{{ $value }} {{ if eq $value 1.0 }}pair fails or loses{{ else }}pairs fail or lose{{ end }} pings, and no one port explains it: suspect a switch or a link between switches.'
      - alert: FabricLatencyRegression
        expr: |-
          (
            (
              max by (peer, device, port, module) (fabric:port_rtt:regressed) * on (peer) group_left (rack) topk by (peer) (1, fabric:host_rack:info)
              or on (peer, device, port, module) max by (peer, device, port, module) (fabric:port_rtt:regressed)
            ) * on (peer, device, port) group_left (switch, switch_port, cable, pci_address) topk by (peer, device, port) (
              1, group by (peer, device, port, switch, switch_port, cable, pci_address) (fabric:internal:troubled_cable)
            )
            or on (peer, device, port) (
              max by (peer, device, port, module) (fabric:port_rtt:regressed) * on (peer) group_left (rack) topk by (peer) (1, fabric:host_rack:info)
              or on (peer, device, port, module) max by (peer, device, port, module) (fabric:port_rtt:regressed)
            )
          )
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        for: 15m
        labels:
          cable: ""
          component: fabric
          pci_address: ""
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabriclatencyregression
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }}{{ if $labels.pci_address }} ({{ $labels.pci_address }}{{ with $labels.rail }}, rail {{ . }}{{ end }}){{ else if $labels.rail }} (rail {{ $labels.rail }}){{ end }}{{ with $labels.switch }} <-> {{ . }}{{ end }}{{ with $labels.switch_port }} {{ . }}{{ end }}{{ with $labels.cable }}, cable {{ . }}{{ end }}: it has slowed. {{ with $labels.module }}In module {{ . }}, {{ else }}Its {{ end }}round trips take {{ printf "%.1f" $value }} times as long as they used to.'
      - alert: FabricLatencyOutlier
        expr: |-
          (
            (
              max by (peer, device, port, module) (fabric:port_rtt:outlier) * on (peer) group_left (rack) topk by (peer) (1, fabric:host_rack:info)
              or on (peer, device, port, module) max by (peer, device, port, module) (fabric:port_rtt:outlier)
              or on (peer, device, port) topk by (peer, device, port) (
                1, max by (peer, device, port, rack) (
                  label_replace(last_over_time(fabric_alarm_port_fault{cause="latency"}[1m]), "rack", "$1", "peer_rack", "(.*)")
                )
              )
            ) * on (peer, device, port) group_left (switch, switch_port, cable, pci_address) topk by (peer, device, port) (
              1, group by (peer, device, port, switch, switch_port, cable, pci_address) (fabric:internal:troubled_cable)
            )
            or on (peer, device, port) (
              max by (peer, device, port, module) (fabric:port_rtt:outlier) * on (peer) group_left (rack) topk by (peer) (1, fabric:host_rack:info)
              or on (peer, device, port, module) max by (peer, device, port, module) (fabric:port_rtt:outlier)
              or on (peer, device, port) topk by (peer, device, port) (
                1, max by (peer, device, port, rack) (
                  label_replace(last_over_time(fabric_alarm_port_fault{cause="latency"}[1m]), "rack", "$1", "peer_rack", "(.*)")
                )
              )
            )
          )
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        for: 15m
        labels:
          cable: ""
          component: fabric
          pci_address: ""
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabriclatencyoutlier
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }}{{ if $labels.pci_address }} ({{ $labels.pci_address }}{{ with $labels.rail }}, rail {{ . }}{{ end }}){{ else if $labels.rail }} (rail {{ $labels.rail }}){{ end }}{{ with $labels.switch }} <-> {{ . }}{{ end }}{{ with $labels.switch_port }} {{ . }}{{ end }}{{ with $labels.cable }}, cable {{ . }}{{ end }}: it is slow. {{ with $labels.module }}In module {{ . }}, {{ else }}Its {{ end }}round trips take {{ printf "%.1f" $value }} times as long as on comparable ports.'
      - alert: FabricFleetLatencyRegression
        expr: max by (module, scope) (fabric:port_rtt:fleet_slowdown) > 1.5
        for: 1h
        labels:
          component: fabric
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricfleetlatencyregression
          summary: Most ports have slowed{{ with $labels.scope }} in scope {{ . }}{{ end }}. {{ with $labels.module }}In module {{ . }}, {{ else }}Its {{ end }}round trips take {{ printf "%.1f" $value }} times as long as they used to.
      - alert: FabricBandwidthRegression
        expr: |-
          (
            (
              max by (peer, device, port, module) (fabric:port_bandwidth:regressed) * on (peer) group_left (rack) topk by (peer) (1, fabric:host_rack:info)
              or on (peer, device, port, module) max by (peer, device, port, module) (fabric:port_bandwidth:regressed)
            ) * on (peer, device, port) group_left (switch, switch_port, cable, pci_address) topk by (peer, device, port) (
              1, group by (peer, device, port, switch, switch_port, cable, pci_address) (fabric:internal:troubled_cable)
            )
            or on (peer, device, port) (
              max by (peer, device, port, module) (fabric:port_bandwidth:regressed) * on (peer) group_left (rack) topk by (peer) (1, fabric:host_rack:info)
              or on (peer, device, port, module) max by (peer, device, port, module) (fabric:port_bandwidth:regressed)
            )
          )
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        for: 15m
        labels:
          cable: ""
          component: fabric
          pci_address: ""
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricbandwidthregression
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }}{{ if $labels.pci_address }} ({{ $labels.pci_address }}{{ with $labels.rail }}, rail {{ . }}{{ end }}){{ else if $labels.rail }} (rail {{ $labels.rail }}){{ end }}{{ with $labels.switch }} <-> {{ . }}{{ end }}{{ with $labels.switch_port }} {{ . }}{{ end }}{{ with $labels.cable }}, cable {{ . }}{{ end }}: it has slowed. {{ with $labels.module }}In module {{ . }}, {{ else }}Its {{ end }}transfers take {{ printf "%.1f" $value }} times as long as they used to.'
      - alert: FabricBandwidthOutlier
        expr: |-
          (
            (
              max by (peer, device, port, module) (fabric:port_bandwidth:outlier) * on (peer) group_left (rack) topk by (peer) (1, fabric:host_rack:info)
              or on (peer, device, port, module) max by (peer, device, port, module) (fabric:port_bandwidth:outlier)
            ) * on (peer, device, port) group_left (switch, switch_port, cable, pci_address) topk by (peer, device, port) (
              1, group by (peer, device, port, switch, switch_port, cable, pci_address) (fabric:internal:troubled_cable)
            )
            or on (peer, device, port) (
              max by (peer, device, port, module) (fabric:port_bandwidth:outlier) * on (peer) group_left (rack) topk by (peer) (1, fabric:host_rack:info)
              or on (peer, device, port, module) max by (peer, device, port, module) (fabric:port_bandwidth:outlier)
            )
          )
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        for: 15m
        labels:
          cable: ""
          component: fabric
          pci_address: ""
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricbandwidthoutlier
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }}{{ if $labels.pci_address }} ({{ $labels.pci_address }}{{ with $labels.rail }}, rail {{ . }}{{ end }}){{ else if $labels.rail }} (rail {{ $labels.rail }}){{ end }}{{ with $labels.switch }} <-> {{ . }}{{ end }}{{ with $labels.switch_port }} {{ . }}{{ end }}{{ with $labels.cable }}, cable {{ . }}{{ end }}: it is slow. {{ with $labels.module }}In module {{ . }}, {{ else }}Its {{ end }}transfers take {{ printf "%.1f" $value }} times as long as on comparable ports.'
      - alert: FabricFleetBandwidthRegression
        expr: max by (module, scope) (fabric:port_bandwidth:fleet_slowdown) > 1.3
        for: 1h
        labels:
          component: fabric
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricfleetbandwidthregression
          summary: Most ports have slowed{{ with $labels.scope }} in scope {{ . }}{{ end }}. {{ with $labels.module }}In module {{ . }}, {{ else }}Its {{ end }}transfers take {{ printf "%.1f" $value }} times as long as they used to.
      - alert: FabricRDSConnectionDown
        expr: |-
          (
            max by (address) (fabric:rds_address:blamed{cause="down"})
            and on (address) fabric:rds_address:blamed{cause="down"} offset 30s
            and on (address) fabric:rds_address:blamed{cause="down"} offset 1m
          ) * on (address) group_left (peer, rack) topk by (address) (1, fabric:rds_address:info)
          or on (address) (
            max by (address) (fabric:rds_address:blamed{cause="down"})
            and on (address) fabric:rds_address:blamed{cause="down"} offset 30s
            and on (address) fabric:rds_address:blamed{cause="down"} offset 1m
          )
        labels:
          component: fabric
          severity: critical
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricrdsconnectiondown
          summary: RDS connections are down between {{ $labels.address }}{{ with $labels.peer }} ({{ . }}){{ end }} and {{ $value }} {{ if eq $value 1.0 }}other address{{ else }}other addresses{{ end }}.
      - alert: FabricRDSProbesFailing
        expr: |-
          (
            max by (address) (fabric:rds_address:blamed{cause="silent"})
            and on (address) fabric:rds_address:blamed{cause="silent"} offset 1m30s
            and on (address) fabric:rds_address:blamed{cause="silent"} offset 3m
          ) * on (address) group_left (peer, rack) topk by (address) (1, fabric:rds_address:info)
          or on (address) (
            max by (address) (fabric:rds_address:blamed{cause="silent"})
            and on (address) fabric:rds_address:blamed{cause="silent"} offset 1m30s
            and on (address) fabric:rds_address:blamed{cause="silent"} offset 3m
          )
        labels:
          component: fabric
          severity: critical
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricrdsprobesfailing
          summary: RDS probes fail between {{ $labels.address }}{{ with $labels.peer }} ({{ . }}){{ end }} and {{ $value }} {{ if eq $value 1.0 }}other address{{ else }}other addresses{{ end }}.
      - alert: FabricRDSBacklog
        expr: |-
          (
            max by (address) (fabric:rds_address:blamed{cause="backlog"})
            and on (address) fabric:rds_address:blamed{cause="backlog"} offset 1m30s
            and on (address) fabric:rds_address:blamed{cause="backlog"} offset 3m
          ) * on (address) group_left (peer, rack) topk by (address) (1, fabric:rds_address:info)
          or on (address) (
            max by (address) (fabric:rds_address:blamed{cause="backlog"})
            and on (address) fabric:rds_address:blamed{cause="backlog"} offset 1m30s
            and on (address) fabric:rds_address:blamed{cause="backlog"} offset 3m
          )
        labels:
          component: fabric
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricrdsbacklog
          summary: RDS send queues do not empty between {{ $labels.address }}{{ with $labels.peer }} ({{ . }}){{ end }} and {{ $value }} {{ if eq $value 1.0 }}other address{{ else }}other addresses{{ end }}.
      - alert: FabricRDSResetting
        expr: |-
          topk by (peer) (1, max by (peer, rack) (fabric:internal:rds_resets))
          and on (peer) fabric:internal:rds_resets offset 1m30s
          and on (peer) fabric:internal:rds_resets offset 3m
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          component: fabric
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricrdsresetting
          summary: RDS connections of {{ $labels.peer }} were reset {{ $value }} times within 15m.
      - alert: FabricRDSReaderStuck
        expr: |-
          max by (peer, rack, local, local_port, process) (
            max by (instance, local, local_port, process) (last_over_time(fabric_rds_reader_stalled_seconds[1m]) >= 60)
            * on (instance) group_left (peer, rack) topk by (instance) (1, fabric:host:info)
          )
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          component: fabric
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricrdsreaderstuck
          summary: '{{ with $labels.process }}{{ . }}{{ else }}A program{{ end }} on {{ $labels.peer }} has not read its full RDS socket {{ $labels.local }}:{{ $labels.local_port }} for {{ $value | humanizeDuration }}.'
  - name: fabric_exporter.cables
    interval: 30s
    rules:
      - alert: FabricMiswired
        expr: |-
          topk by (peer, device, port) (
            1, max by (peer, rack, rail, device, port, switch, switch_port, cable, pci_address, mapped) (
              label_replace(
                label_replace(label_replace(label_replace(fabric_alarm_port_miswired or on (peer, device, port) last_over_time(fabric_alarm_port_miswired[1m]), "switch", "$1", "exported_switch", "(.+)"), "switch_port", "$1", "exported_switch_port", "(.+)"), "cable", "$1", "exported_cable", "(.+)")
              , "rack", "$1", "peer_rack", "(.*)")
            )
          )
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          cable: ""
          component: fabric
          mapped: ""
          pci_address: ""
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricmiswired
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }}{{ if $labels.pci_address }} ({{ $labels.pci_address }}{{ with $labels.rail }}, rail {{ . }}{{ end }}){{ else if $labels.rail }} (rail {{ $labels.rail }}){{ end }}{{ with $labels.switch }} <-> {{ . }}{{ end }}{{ with $labels.switch_port }} {{ . }}{{ end }}{{ with $labels.cable }}, cable {{ . }}{{ end }}: miswired. The map says {{ $labels.mapped }}.'
      - alert: FabricLinkDegrading
        expr: |-
          topk by (peer, device, port) (
            1, max by (peer, rack, rail, device, port, switch, switch_port, cable, pci_address, evidence) (
              label_replace(
                label_replace(label_replace(label_replace(fabric_alarm_link_degrading or on (peer, device, port) last_over_time(fabric_alarm_link_degrading[1m]), "switch", "$1", "exported_switch", "(.+)"), "switch_port", "$1", "exported_switch_port", "(.+)"), "cable", "$1", "exported_cable", "(.+)")
              , "rack", "$1", "peer_rack", "(.*)")
            )
          )
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          cable: ""
          component: fabric
          evidence: ""
          pci_address: ""
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabriclinkdegrading
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }}{{ if $labels.pci_address }} ({{ $labels.pci_address }}{{ with $labels.rail }}, rail {{ . }}{{ end }}){{ else if $labels.rail }} (rail {{ $labels.rail }}){{ end }}{{ with $labels.switch }} <-> {{ . }}{{ end }}{{ with $labels.switch_port }} {{ . }}{{ end }}{{ with $labels.cable }}, cable {{ . }}{{ end }}: the link is degrading.{{ with $labels.evidence }} {{ . }}{{ end }}'
      - alert: FabricPCIeSpeedLow
        expr: |-
          topk by (peer, device) (
            1, topk by (peer, device, port) (
              1, max by (peer, rack, rail, device, port, switch, switch_port, cable, pci_address, evidence) (
                label_replace(
                  label_replace(label_replace(label_replace(fabric_alarm_pcie_speed_ratio or on (peer, device, port) last_over_time(fabric_alarm_pcie_speed_ratio[1m]), "switch", "$1", "exported_switch", "(.+)"), "switch_port", "$1", "exported_switch_port", "(.+)"), "cable", "$1", "exported_cable", "(.+)")
                , "rack", "$1", "peer_rack", "(.*)")
              )
            )
          )
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          cable: ""
          component: fabric
          evidence: ""
          pci_address: ""
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricpciespeedlow
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }}{{ if $labels.pci_address }} ({{ $labels.pci_address }}{{ with $labels.rail }}, rail {{ . }}{{ end }}){{ else if $labels.rail }} (rail {{ $labels.rail }}){{ end }}{{ with $labels.switch }} <-> {{ . }}{{ end }}{{ with $labels.switch_port }} {{ . }}{{ end }}{{ with $labels.cable }}, cable {{ . }}{{ end }}: its PCIe link is slow.{{ with $labels.evidence }} {{ . }}{{ end }}'
      - alert: FabricSettingsDrift
        expr: |-
          (
            (
              max by (peer, device, port, rail, model, setting, value, usual) (fabric:internal:drift) * on (peer) group_left (rack) topk by (peer) (1, fabric:host_rack:info)
              or on (peer, device, port, rail, model, setting, value, usual) max by (peer, device, port, rail, model, setting, value, usual) (fabric:internal:drift)
            ) * on (peer, device, port) group_left (switch, switch_port, cable, pci_address) topk by (peer, device, port) (
              1, group by (peer, device, port, switch, switch_port, cable, pci_address) (fabric:internal:troubled_cable)
            )
            or on (peer, device, port) (
              max by (peer, device, port, rail, model, setting, value, usual) (fabric:internal:drift) * on (peer) group_left (rack) topk by (peer) (1, fabric:host_rack:info)
              or on (peer, device, port, rail, model, setting, value, usual) max by (peer, device, port, rail, model, setting, value, usual) (fabric:internal:drift)
            )
          )
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        for: 15m
        labels:
          cable: ""
          component: fabric
          model: ""
          pci_address: ""
          severity: warning
          usual: ""
          value: ""
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricsettingsdrift
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }}{{ if $labels.pci_address }} ({{ $labels.pci_address }}{{ with $labels.rail }}, rail {{ . }}{{ end }}){{ else if $labels.rail }} (rail {{ $labels.rail }}){{ end }}{{ with $labels.switch }} <-> {{ . }}{{ end }}{{ with $labels.switch_port }} {{ . }}{{ end }}{{ with $labels.cable }}, cable {{ . }}{{ end }}: its {{ $labels.setting }} is {{ $labels.value }}, where {{ $value }} ports of model {{ $labels.model }} on its rail have {{ $labels.usual }}.'
      - alert: FabricCableSourceFailing
        expr: |-
          max by (peer, rack, source) (
            label_replace(last_over_time(fabric_alarm_cable_source_failing[1m]), "rack", "$1", "peer_rack", "(.*)")
          )
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        for: 15m
        labels:
          component: fabric_exporter
          severity: info
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabriccablesourcefailing
          summary: '{{ $labels.peer }} cannot use its {{ if eq $labels.source "map" }}cable map{{ else }}inventory{{ end }}, so its alerts may not name their cables.'
  - name: fabric_exporter.agents
    interval: 30s
    rules:
      - alert: FabricExporterDown
        expr: |-
          topk by (instance, peer) (1, max by (instance, peer, rack) (fabric:internal:unscraped))
          and on (instance, peer) fabric:internal:unscraped offset 1m30s
          and on (instance, peer) fabric:internal:unscraped offset 3m
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          component: fabric_exporter
          severity: info
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricexporterdown
          summary: The exporter {{ with $labels.peer }}of {{ . }} {{ end }}at {{ $labels.instance }} has not been scraped for 3m.
      - alert: FabricProbesDenied
        expr: |-
          (
            max by (peer, reason) (
              max by (peer, reason) (fabric:host:untested{reason=~"denied"})
              and on (peer, reason) fabric:host:untested{reason=~"denied"} offset 1m30s
              and on (peer, reason) fabric:host:untested{reason=~"denied"} offset 3m
            ) * on (peer) group_left (rack) topk by (peer) (1, fabric:host_rack:info)
            or on (peer, reason) max by (peer, reason) (
              max by (peer, reason) (fabric:host:untested{reason=~"denied"})
              and on (peer, reason) fabric:host:untested{reason=~"denied"} offset 1m30s
              and on (peer, reason) fabric:host:untested{reason=~"denied"} offset 3m
            )
          )
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          component: fabric_exporter
          severity: info
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricprobesdenied
          summary: '{{ $labels.peer }} denies the probes of {{ $value }} {{ if eq $value 1.0 }}pair{{ else }}pairs{{ end }}.'
      - alert: FabricExporterResources
        expr: |-
          (
            max by (peer, reason) (
              max by (peer, reason) (fabric:host:untested{reason=~"resources"})
              and on (peer, reason) fabric:host:untested{reason=~"resources"} offset 1m30s
              and on (peer, reason) fabric:host:untested{reason=~"resources"} offset 3m
            ) * on (peer) group_left (rack) topk by (peer) (1, fabric:host_rack:info)
            or on (peer, reason) max by (peer, reason) (
              max by (peer, reason) (fabric:host:untested{reason=~"resources"})
              and on (peer, reason) fabric:host:untested{reason=~"resources"} offset 1m30s
              and on (peer, reason) fabric:host:untested{reason=~"resources"} offset 3m
            )
          )
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          component: fabric_exporter
          severity: info
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricexporterresources
          summary: '{{ $labels.peer }} lacks locked memory or another resource for {{ $value }} {{ if eq $value 1.0 }}pair{{ else }}pairs{{ end }}.'
      - alert: FabricPairsUntested
        expr: |-
          (
            max by (peer, reason) (
              max by (peer, reason) (fabric:host:untested{reason=~"resolve|agent_unreachable|unsupported|version"})
              and on (peer, reason) fabric:host:untested{reason=~"resolve|agent_unreachable|unsupported|version"} offset 1m30s
              and on (peer, reason) fabric:host:untested{reason=~"resolve|agent_unreachable|unsupported|version"} offset 3m
            ) * on (peer) group_left (rack) topk by (peer) (1, fabric:host_rack:info)
            or on (peer, reason) max by (peer, reason) (
              max by (peer, reason) (fabric:host:untested{reason=~"resolve|agent_unreachable|unsupported|version"})
              and on (peer, reason) fabric:host:untested{reason=~"resolve|agent_unreachable|unsupported|version"} offset 1m30s
              and on (peer, reason) fabric:host:untested{reason=~"resolve|agent_unreachable|unsupported|version"} offset 3m
            )
          )
          unless on (peer, reason) label_replace(
            group by (peer) (
              fabric:internal:mostly_reached
              or (
                last_over_time(fabric:internal:unscraped[6m]) unless on (peer) fabric:internal:unscraped
              )
            ), "reason", "agent_unreachable", "", ""
          )
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          component: fabric_exporter
          severity: info
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricpairsuntested
          summary: '{{ $value }} {{ if eq $value 1.0 }}pair{{ else }}pairs{{ end }} of {{ $labels.peer }} cannot be tested: {{ $labels.reason }}.'
      - alert: FabricPeerListStale
        expr: |-
          topk by (peer) (1, max by (peer, rack) (fabric:internal:stale_peers))
          and on (peer) fabric:internal:stale_peers offset 1m30s
          and on (peer) fabric:internal:stale_peers offset 3m
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          component: fabric_exporter
          severity: info
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricpeerliststale
          summary: '{{ $labels.peer }} cannot reach {{ $value }} {{ if eq $value 1.0 }}host{{ else }}hosts{{ end }} of its list, which no other host misses and Prometheus does not scrape.'
      - alert: FabricReloadFailed
        expr: |-
          topk by (peer) (1, max by (peer, rack) (fabric:internal:refused_config))
          and on (peer) fabric:internal:refused_config offset 30s
          and on (peer) fabric:internal:refused_config offset 1m
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          component: fabric_exporter
          severity: info
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricreloadfailed
          summary: '{{ $labels.peer }} refused its new configuration, and runs the one of {{ $value | humanizeDuration }} ago.'
      - alert: FabricExporterTooOld
        expr: |-
          topk by (peer) (1, max by (peer, rack) (fabric:internal:too_old))
          and on (peer) fabric:internal:too_old offset 1m30s
          and on (peer) fabric:internal:too_old offset 3m
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        labels:
          component: fabric_exporter
          severity: info
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricexportertooold
          summary: The exporter of {{ $labels.peer }} is too old for these rules, so only its peers can report on its ports.
      - alert: FabricMaintenanceOverlong
        expr: |-
          max by (peer) (fabric:internal:maintenance_overlong) * on (peer) group_left (rack) topk by (peer) (1, fabric:host_rack:info)
          or on (peer) max by (peer) (fabric:internal:maintenance_overlong)
        labels:
          component: fabric
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricmaintenanceoverlong
          summary: '{{ $labels.peer }} has been in maintenance for {{ $value | humanizeDuration }}, and raises no other alert.'
  - name: fabric_exporter.idle_agents
    interval: 3m
    rules:
      - alert: FabricDiscoveryFailing
        expr: |-
          max by (peer, rack, kind) (
            count by (instance, kind) (min by (instance, kind, source) (fabric_discovery_success == 0))
            * on (instance) group_left (peer, rack) topk by (instance) (1, fabric:host:info)
          )
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        for: 15m
        labels:
          component: fabric_exporter
          severity: info
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricdiscoveryfailing
          summary: '{{ $labels.peer }} cannot read {{ $value }} of its sources of peers of kind {{ $labels.kind }}.'
      - alert: FabricNothingProbed
        expr: |-
          max by (peer, rack) (
            max by (instance) (
              fabric_mesh_peers and on (instance) (
                fabric_mesh_pairs{module!="rds_connections"} == 0
                or fabric_host_judged_pairs == 0
              )
            )
            * on (instance) group_left (peer, rack) topk by (instance) (1, fabric:host:info)
          )
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        for: 15m
        labels:
          component: fabric_exporter
          severity: info
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricnothingprobed
          summary: '{{ $labels.peer }} lists {{ $value }} {{ if eq $value 1.0 }}peer{{ else }}peers{{ end }}, and has a module that probes none, or no verdict at all.'
      - alert: FabricPauseFileForgotten
        expr: |-
          max by (peer, rack) (
            max by (instance) (last_over_time(fabric_exporter_paused[1m]) == 1)
            * on (instance) group_left (peer, rack) topk by (instance) (1, fabric:host:info)
          )
          unless on (peer) (fabric:internal:maintenance or fabric_alarm_maintenance)
        for: 3d
        labels:
          component: fabric_exporter
          severity: info
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricpausefileforgotten
          summary: The pause file of {{ $labels.peer }} has stopped its heavy tests for 3d.
  - name: fabric_exporter.compatibility
    interval: 3m
    rules:
      - record: fabric:port_pairs:count
        expr: |-
          label_replace(
            max by (peer, device, port, module, scope) (
              count by (instance, device, port, module, scope) (
                max by (instance, module, scope, device, port, peer, peer_device, peer_port, local, remote, tos) (last_over_time(fabric_probe_success[1m]))
              )
              * on (instance) group_left (peer) topk by (instance) (1, fabric:host:info)
            ), "direction", "out", "", ""
          )
          or max by (peer, device, port, direction, module, scope) (
            label_replace(
              label_replace(label_replace(
                count by (peer, peer_device, peer_port, module, scope) (
                  max by (instance, module, scope, device, port, peer, peer_device, peer_port, local, remote, tos) (last_over_time(fabric_probe_success[1m]))
                )
              , "device", "$1", "peer_device", "(.*)"), "port", "$1", "peer_port", "(.*)"), "direction", "in", "", ""
            )
          )
      - record: fabric:pair_loss:ratio
        expr: |-
          clamp_max(
            max by (instance, module, scope, device, port, peer, peer_device, peer_port, size) (rate(fabric_probe_pings_lost_total{tos=""}[2m]) > 0)
            / on (instance, module, scope, device, port, peer, peer_device, peer_port, size) max by (instance, module, scope, device, port, peer, peer_device, peer_port, size) (rate(fabric_probe_pings_total{tos=""}[2m])), 1
          )
      - record: fabric:port_pause:frames_per_second
        expr: |-
          max by (peer, rack, device, port) (
            max by (instance, device, port) (rate(fabric_port_all_pause_frames_total[2m]))
            * on (instance) group_left (peer, rack) topk by (instance) (1, fabric:host:info)
          )
      - record: fabric:port_fault:share
        expr: |-
          clamp_max(
            (
              max by (peer, device, port, direction, module, scope) (
                label_replace(
                  label_replace(
                    count by (host, device, port, module, scope) (
                      max by (host, module, scope, device, port, peer, peer_device, peer_port, cause) (fabric:pair:fault)
                    )
                  , "peer", "$1", "host", "(.*)"), "direction", "out", "", ""
                )
              )
              or max by (peer, device, port, direction, module, scope) (
                label_replace(
                  label_replace(label_replace(
                    count by (peer, peer_device, peer_port, module, scope) (
                      max by (host, module, scope, device, port, peer, peer_device, peer_port, cause) (fabric:pair:fault)
                    )
                  , "device", "$1", "peer_device", "(.*)"), "port", "$1", "peer_port", "(.*)"), "direction", "in", "", ""
                )
              )
            )
            / on (peer, device, port, module, direction, scope) max by (peer, device, port, module, direction, scope) (fabric:port_pairs:count) > 0.5, 1
          )
      - record: fabric:port_fault:candidate
        expr: |-
          min by (peer, device, port, module, direction) (fabric:port_fault:share)
          unless on (peer, device, port, module, direction) (fabric:port_pairs:count unless on (peer, device, port, module, direction, scope) fabric:port_fault:share)
      - record: fabric:port_fault:cause
        expr: group by (peer, device, port, cause) (fabric:suspect_port:cause{cause=~"no_answer|mtu|paths|loss|failed"})
      - record: fabric:port_fault:median
        expr: |-
          (
            max by (peer, device, port, direction, module) (
              label_replace(
                label_replace(
                  quantile by (host, device, port, module) (
                    0.5, max by (host, module, scope, device, port, peer, peer_device, peer_port, cause) (fabric:pair:fault)
                  )
                , "peer", "$1", "host", "(.*)"), "direction", "out", "", ""
              )
            )
            or max by (peer, device, port, direction, module) (
              label_replace(
                label_replace(label_replace(
                  quantile by (peer, peer_device, peer_port, module) (
                    0.5, max by (host, module, scope, device, port, peer, peer_device, peer_port, cause) (fabric:pair:fault)
                  )
                , "device", "$1", "peer_device", "(.*)"), "port", "$1", "peer_port", "(.*)"), "direction", "in", "", ""
              )
            )
          )
          and on (peer, device, port) fabric:port_fault:cause
      - record: fabric:port_fault:pairs
        expr: |-
          sum by (peer, device, port, module, cause) (
            max by (peer, device, port, direction, module, cause) (
              label_replace(
                label_replace(
                  count by (host, device, port, module, cause) (
                    max by (host, module, scope, device, port, peer, peer_device, peer_port, cause) (fabric:pair:fault)
                  )
                , "peer", "$1", "host", "(.*)"), "direction", "out", "", ""
              )
            )
            or max by (peer, device, port, direction, module, cause) (
              label_replace(
                label_replace(label_replace(
                  count by (peer, peer_device, peer_port, module, cause) (
                    max by (host, module, scope, device, port, peer, peer_device, peer_port, cause) (fabric:pair:fault)
                  )
                , "device", "$1", "peer_device", "(.*)"), "port", "$1", "peer_port", "(.*)"), "direction", "in", "", ""
              )
            )
          )
          and on (peer, device, port) fabric:port_fault:cause
      - record: fabric:port_loss:median
        expr: |-
          max by (peer, device, port) (
            fabric:port_fault:median and on (peer, device, port, module) fabric:port_fault:pairs{cause!="failed"}
          )
