# Generated for fabric_exporter by: go generate ./dashboards
groups:
  - name: fabric_exporter.faults
    interval: 30s
    rules:
      - record: fabric:host:info
        expr: |-
          topk by (instance) (
            1, max by (job, instance, peer, rack) (label_replace(fabric_host_info, "rack", "$1", "host_rack", "(.*)"))
            or on (instance) (last_over_time(fabric:host:info[1h]) and on (job, instance) up)
          )
      - record: fabric:host_rack:info
        expr: topk by (peer) (1, max by (peer, rack) (fabric:host:info))
      - record: fabric:port:up
        expr: |-
          max by (peer, rack, device, port) (
            max by (instance, device, port) (last_over_time(fabric_port_up[1m]))
            * on (instance) group_left (peer, rack) fabric:host:info
          )
      - record: fabric:port:info
        expr: |-
          topk by (peer, device, port) (
            1, max by (peer, rack, device, port, rail, link_layer, model) (
              max by (instance, device, port, rail, link_layer, model) (last_over_time(fabric_port_info[1m]))
              * on (instance) group_left (peer, rack) fabric:host:info
            )
            and on (peer, device, port) fabric:port:up == 1
          )
      - record: fabric:port:last_up_timestamp_seconds
        expr: |-
          max by (peer, device, port, rack, rail) (fabric:port:info) * time()
          or on (peer, device, port) topk by (peer, device, port) (
            1, last_over_time(fabric:port:last_up_timestamp_seconds[1h]) > time() - 259200
          )
      - record: fabric:port:down_seconds
        expr: |-
          time() - max by (peer, device, port, rack) (fabric:port:last_up_timestamp_seconds)
          and on (peer, device, port) fabric:port:up == 0
      - record: fabric:port:vanished_seconds
        expr: |-
          time() - max by (peer, device, port, rack) (fabric:port:last_up_timestamp_seconds)
          unless on (peer, device, port) fabric:port:up
          unless on (peer, device) max by (peer, rack, device) (
            min by (instance, device) (last_over_time(fabric_device_responsive[1m]))
            * on (instance) group_left (peer, rack) fabric:host:info
          ) == 0
          and on (peer) max by (peer, rack) (
            max by (instance) (
              last_over_time(fabric_collector_success{collector="ports"}[1m]) == 1 or last_over_time(fabric_device_responsive[1m])
            )
            * on (instance) group_left (peer, rack) fabric:host:info
          )
      - record: fabric:host:unreachable
        expr: |-
          avg by (peer) (
            last_over_time(fabric_peer_unreachable[1m])
            unless on (instance) (
              fabric:host:info
              and on (peer) fabric:port:down_seconds
              unless on (peer) fabric:port:up == 1
            )
          ) > 0.5
      - record: fabric:port_pairs:count
        expr: |-
          max without (rack) (
            label_replace(
              max by (peer, rack, device, port, module, scope) (
                count by (instance, device, port, module, scope) (last_over_time(fabric_probe_success[1m]))
                * on (instance) group_left (peer, rack) fabric:host:info
              ), "direction", "out", "", ""
            )
          )
          or max by (peer, device, port, direction, module, scope) (
            label_replace(
              label_replace(label_replace(
                count by (peer, peer_device, peer_port, module, scope) (last_over_time(fabric_probe_success[1m]))
              , "device", "$1", "peer_device", "(.*)"), "port", "$1", "peer_port", "(.*)"), "direction", "in", "", ""
            )
          )
      - record: fabric:pair_loss:ratio
        expr: |-
          max by (instance, module, scope, device, port, peer, peer_device, peer_port, size) (
            clamp_max(
              (rate(fabric_probe_pings_lost_total{tos=""}[2m]) > 0)
              / rate(fabric_probe_pings_total{tos=""}[2m]), 1
            )
          )
      - record: fabric:pair:failing
        expr: group by (instance, module, scope, device, port, peer, peer_device, peer_port, local, remote, tos) (last_over_time(fabric_probe_success[1m]) == 0)
      - record: fabric:pair:fault
        expr: |-
          topk by (host, module, scope, device, port, peer, peer_device, peer_port) (
            1, max by (host, module, scope, device, port, peer, peer_device, peer_port, cause) (
              (
                label_replace(
                  fabric:pair:failing{tos=""}
                  and on (instance, module, scope, device, port, peer, peer_device, peer_port) increase(fabric_probe_failures_total{reason=~"no_answer|no_path"}[2m]) > 0
                  and on (instance, module) last_over_time(fabric_module_info{test="ping"}[1m]), "cause", "no_answer", "", ""
                )
                or on (instance, module, scope, device, port, peer, peer_device, peer_port) label_replace(
                  max by (instance, module, scope, device, port, peer, peer_device, peer_port) (fabric:pair_loss:ratio{size="mtu"}) > 0.25
                  unless max by (instance, module, scope, device, port, peer, peer_device, peer_port) (fabric:pair_loss:ratio{size="mtu"}) < 10 * max by (instance, module, scope, device, port, peer, peer_device, peer_port) (fabric:pair_loss:ratio{size="small"}), "cause", "mtu", "", ""
                )
                or on (instance, module, scope, device, port, peer, peer_device, peer_port) label_replace(
                  sum by (instance, module, scope, device, port, peer, peer_device, peer_port) (fabric:pair_loss:ratio) / 2
                  and on (instance, module, scope, device, port, peer, peer_device, peer_port) last_over_time(fabric_probe_paths_failing[1m]) > 0, "cause", "paths", "", ""
                )
                or on (instance, module, scope, device, port, peer, peer_device, peer_port) label_replace(
                  sum by (instance, module, scope, device, port, peer, peer_device, peer_port) (fabric:pair_loss:ratio) / 2 > 0.005, "cause", "loss", "", ""
                )
                or on (instance, module, scope, device, port, peer, peer_device, peer_port) label_replace(
                  fabric:pair:failing{tos=""}
                  unless on (instance, module, scope, device, port, peer, peer_device, peer_port) fabric:pair_loss:ratio, "cause", "failed", "", ""
                )
              )
              * on (instance) group_left (host) label_replace(fabric:host:info, "host", "$1", "peer", "(.*)")
            )
          )
      - record: fabric:port_fault:share
        expr: |-
          clamp_max(
            (
              max by (peer, device, port, direction, module, scope) (
                label_replace(
                  label_replace(count by (host, device, port, module, scope) (fabric:pair:fault), "peer", "$1", "host", "(.*)"), "direction", "out", "", ""
                )
              )
              or max by (peer, device, port, direction, module, scope) (
                label_replace(
                  label_replace(label_replace(count by (peer, peer_device, peer_port, module, scope) (fabric:pair:fault), "device", "$1", "peer_device", "(.*)"), "port", "$1", "peer_port", "(.*)"), "direction", "in", "", ""
                )
              )
            )
            / fabric:port_pairs:count, 1
          )
          > 0.5
      - record: fabric:port_fault:candidate
        expr: |-
          min by (peer, device, port, module, direction) (fabric:port_fault:share)
          unless on (peer, device, port, module, direction) (fabric:port_pairs:count unless fabric:port_fault:share)
      - record: fabric:port_fault:median
        expr: |-
          (
            max by (peer, device, port, direction, module) (
              label_replace(
                label_replace(quantile by (host, device, port, module) (0.5, fabric:pair:fault), "peer", "$1", "host", "(.*)"), "direction", "out", "", ""
              )
            )
            or max by (peer, device, port, direction, module) (
              label_replace(
                label_replace(label_replace(quantile by (peer, peer_device, peer_port, module) (0.5, fabric:pair:fault), "device", "$1", "peer_device", "(.*)"), "port", "$1", "peer_port", "(.*)"), "direction", "in", "", ""
              )
            )
          )
          and fabric:port_fault:candidate
          and 2 * (
            max by (peer, device, port, direction, module) (
              label_replace(
                label_replace(
                  count by (host, device, port, module) (
                    fabric:pair:fault
                    unless on (peer, peer_device, peer_port, module) label_replace(label_replace(fabric:port_fault:candidate, "peer_device", "$1", "device", "(.*)"), "peer_port", "$1", "port", "(.*)")
                  )
                , "peer", "$1", "host", "(.*)"), "direction", "out", "", ""
              )
            )
            or max by (peer, device, port, direction, module) (
              label_replace(
                label_replace(label_replace(
                  count by (peer, peer_device, peer_port, module) (
                    fabric:pair:fault
                    unless on (host, device, port, module) label_replace(fabric:port_fault:candidate, "host", "$1", "peer", "(.*)")
                  )
                , "device", "$1", "peer_device", "(.*)"), "port", "$1", "peer_port", "(.*)"), "direction", "in", "", ""
              )
            )
          ) > (
            max by (peer, device, port, direction, module) (
              label_replace(
                label_replace(count by (host, device, port, module) (fabric:pair:fault), "peer", "$1", "host", "(.*)"), "direction", "out", "", ""
              )
            )
            or max by (peer, device, port, direction, module) (
              label_replace(
                label_replace(label_replace(count by (peer, peer_device, peer_port, module) (fabric:pair:fault), "device", "$1", "peer_device", "(.*)"), "port", "$1", "peer_port", "(.*)"), "direction", "in", "", ""
              )
            )
          )
      - record: fabric:port_fault:pairs
        expr: |-
          sum by (peer, device, port, module, cause) (
            (
              max by (peer, device, port, direction, module, cause) (
                label_replace(
                  label_replace(count by (host, device, port, module, cause) (fabric:pair:fault), "peer", "$1", "host", "(.*)"), "direction", "out", "", ""
                )
              )
              or max by (peer, device, port, direction, module, cause) (
                label_replace(
                  label_replace(label_replace(count by (peer, peer_device, peer_port, module, cause) (fabric:pair:fault), "device", "$1", "peer_device", "(.*)"), "port", "$1", "peer_port", "(.*)"), "direction", "in", "", ""
                )
              )
            )
            and on (peer, device, port, module, direction) fabric:port_fault:median
          )
      - record: fabric:port_fault:cause
        expr: |-
          group by (peer, device, port, cause) (
            topk by (peer, device, port) (
              1, 2 * fabric:port_fault:pairs{cause!~"loss|failed"}
              or fabric:port_fault:pairs{cause="loss"}
            )
          )
          or on (peer, device, port) group by (peer, device, port, cause) (fabric:port_fault:pairs)
      - record: fabric:port_loss:median
        expr: |-
          max by (peer, device, port) (
            fabric:port_fault:median and on (peer, device, port, module) fabric:port_fault:pairs{cause!="failed"}
          )
      - record: fabric:pair:corrupt
        expr: |-
          max by (host, module, scope, device, port, peer, peer_device, peer_port) (
            (
              group by (instance, module, scope, device, port, peer, peer_device, peer_port) (
                increase(fabric_probe_failures_total{reason="corrupt"}[15m]) > 0
                or fabric_probe_failures_total{reason="corrupt"} unless fabric_probe_failures_total{reason="corrupt"} offset 15m and on (instance) (
                  fabric_host_info offset 15m
                  or increase(fabric_port_probe_failures_total{reason="corrupt"}[15m]) > 0
                )
              )
            )
            * on (instance) group_left (host) label_replace(fabric:host:info, "host", "$1", "peer", "(.*)")
          )
      - record: fabric:port_corrupt:pairs
        expr: |-
          sum by (peer, device, port) (
            max by (peer, device, port, direction) (
              label_replace(
                label_replace(count by (host, device, port) (fabric:pair:corrupt), "peer", "$1", "host", "(.*)"), "direction", "out", "", ""
              )
            )
            or max by (peer, device, port, direction) (
              label_replace(
                label_replace(label_replace(count by (peer, peer_device, peer_port) (fabric:pair:corrupt), "device", "$1", "peer_device", "(.*)"), "port", "$1", "peer_port", "(.*)"), "direction", "in", "", ""
              )
            )
          )
      - record: fabric:port_corrupt:most
        expr: fabric:port_corrupt:pairs > scalar(max(fabric:port_corrupt:pairs)) / 2
      - record: fabric:port:corrupt
        expr: |-
          fabric:port_corrupt:most
          or sum by (peer, device, port) (
            max by (peer, device, port, direction) (
              label_replace(
                label_replace(
                  count by (host, device, port) (
                    fabric:pair:corrupt
                    unless on (host, device, port) label_replace(fabric:port_corrupt:most, "host", "$1", "peer", "(.*)")
                    unless on (peer, peer_device, peer_port) label_replace(label_replace(fabric:port_corrupt:most, "peer_device", "$1", "device", "(.*)"), "peer_port", "$1", "port", "(.*)")
                  )
                , "peer", "$1", "host", "(.*)"), "direction", "out", "", ""
              )
            )
            or max by (peer, device, port, direction) (
              label_replace(
                label_replace(label_replace(
                  count by (peer, peer_device, peer_port) (
                    fabric:pair:corrupt
                    unless on (host, device, port) label_replace(fabric:port_corrupt:most, "host", "$1", "peer", "(.*)")
                    unless on (peer, peer_device, peer_port) label_replace(label_replace(fabric:port_corrupt:most, "peer_device", "$1", "device", "(.*)"), "peer_port", "$1", "port", "(.*)")
                  )
                , "device", "$1", "peer_device", "(.*)"), "port", "$1", "peer_port", "(.*)"), "direction", "in", "", ""
              )
            )
          )
      - record: fabric:suspect_port:cause
        expr: |-
          label_replace(
            group by (peer, device, port) (fabric:port:down_seconds), "cause", "down", "", ""
          )
          or on (peer, device, port) label_replace(
            group by (peer, device, port) (fabric:port:vanished_seconds), "cause", "vanished", "", ""
          )
          or on (peer, device, port) 0.99 * label_replace(
            group by (peer, device, port) (fabric:port:corrupt{device!=""}), "cause", "corrupt", "", ""
          )
          or on (peer, device, port) fabric:port_fault:cause{device!=""} * on (peer, device, port) group_left () (
            0.5 + 0.48 * max by (peer, device, port) (
              sum by (peer, device, port, module) (fabric:port_fault:median * fabric:port_fault:candidate)
            ) / 2
          )
          or on (peer, device, port) topk by (peer, device, port) (
            1, label_replace(
              (1 - 1 / max by (peer, device, port) (fabric:port_rtt:regressed or fabric:port_rtt:outlier)) / 2, "cause", "latency", "", ""
            )
            or label_replace(
              (1 - 1 / max by (peer, device, port) (fabric:port_bandwidth:regressed or fabric:port_bandwidth:outlier)) / 2, "cause", "bandwidth", "", ""
            )
          ) and on (peer, device, port) fabric:port:last_up_timestamp_seconds
      - record: fabric:suspect_port:score
        expr: max by (peer, device, port) (fabric:suspect_port:cause)
      - record: fabric:host_ports:failing
        expr: |-
          (
            count by (peer, rack) (
              fabric:port:last_up_timestamp_seconds and on (peer, device, port) fabric:suspect_port:score > 0.5
            ) > 1
          )
          / count by (peer, rack) (fabric:port:last_up_timestamp_seconds) > 0.5
      - record: fabric:suspect_host:score
        expr: max by (peer) (fabric:host:unreachable or fabric:host_ports:failing)
      - record: fabric:rack_ports:cut_off
        expr: |-
          (
            count by (rack, rail) (
              fabric:port:last_up_timestamp_seconds
              and on (peer, device, port) (
                fabric:port_fault:share{scope="cross_rack"}
                or fabric:port_rtt:slowdown{scope="cross_rack"} > 1.5
                or fabric:port_bandwidth:slowdown{scope="cross_rack"} > 1.3
              )
            ) > 1
          )
          / count by (rack, rail) (fabric:port:last_up_timestamp_seconds{rack!=""}) > 0.5
      - record: fabric:suspect_rack:score
        expr: |-
          (
            count by (rack, rail) (
              fabric:port:last_up_timestamp_seconds and on (peer, device, port) (fabric:port:down_seconds or fabric:port:vanished_seconds)
              or fabric:port:last_up_timestamp_seconds and on (peer) fabric:host:unreachable
            ) > 1
          )
          / count by (rack, rail) (fabric:port:last_up_timestamp_seconds{rack!=""}) > 0.5
          or fabric:rack_ports:cut_off unless on () (
            2 * count(count by (rack) (fabric:rack_ports:cut_off))
            > count(count by (rack) (fabric:port:last_up_timestamp_seconds{rack!=""}))
          )
      - record: fabric:host:faults
        expr: |-
          fabric:host:info * on (peer) group_left () sum by (peer) (
            max by (peer, device, port, direction) (
              label_replace(
                label_replace(count by (host, device, port) (fabric:pair:fault), "peer", "$1", "host", "(.*)"), "direction", "out", "", ""
              )
            )
            or max by (peer, device, port, direction) (
              label_replace(
                label_replace(label_replace(count by (peer, peer_device, peer_port) (fabric:pair:fault), "device", "$1", "peer_device", "(.*)"), "port", "$1", "peer_port", "(.*)"), "direction", "in", "", ""
              )
            )
          )
          or 0 * fabric:host:info
      - alert: FabricHostUnreachable
        expr: |-
          fabric:host:unreachable * on (peer) group_left (rack) fabric:host_rack:info
          or ignoring (rack) fabric:host:unreachable
        for: 1m
        labels:
          component: fabric
          severity: critical
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabrichostunreachable
          summary: Nothing reaches {{ $labels.peer }} from {{ $value | humanizePercentage }} of the hosts that probe it.
      - alert: FabricRackFailing
        expr: |-
          fabric:suspect_rack:score and fabric:suspect_rack:score offset 2m
          or fabric:suspect_rack:score and on (rack) (
            (fabric:port:down_seconds or fabric:port:vanished_seconds)
            or (
              fabric:host:unreachable * on (peer) group_left (rack) fabric:host_rack:info
              or ignoring (rack) fabric:host:unreachable
            )
          )
        for: 1m
        labels:
          component: fabric
          severity: critical
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricrackfailing
          summary: In rack {{ $labels.rack }}, {{ $value | humanizePercentage }} of the ports{{ with $labels.rail }} on rail {{ . }}{{ end }} are down, or fail or are slow to other racks.
      - alert: FabricHostFailing
        expr: |-
          fabric:host_ports:failing and fabric:host_ports:failing offset 2m
          or fabric:host_ports:failing and on (peer) (
            (fabric:port:down_seconds or fabric:port:vanished_seconds)
            or (
              fabric:host:unreachable * on (peer) group_left (rack) fabric:host_rack:info
              or ignoring (rack) fabric:host:unreachable
            )
          )
        for: 1m
        labels:
          component: fabric
          severity: critical
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabrichostfailing
          summary: '{{ $value | humanizePercentage }} of the ports of {{ $labels.peer }} are down or failing.'
      - alert: FabricPortDown
        expr: fabric:port:down_seconds
        for: 1m
        labels:
          component: fabric
          severity: critical
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricportdown
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }} has been down for {{ $value | humanizeDuration }}.'
      - alert: FabricPortVanished
        expr: fabric:port:vanished_seconds
        for: 1m
        labels:
          component: fabric
          severity: critical
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricportvanished
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }} was active, and has been missing from its host for at least {{ $value | humanizeDuration }}.'
      - alert: FabricPortSilent
        expr: |-
          (
            sum by (peer, device, port) (fabric:port_fault:pairs{cause="no_answer"}) * on (peer) group_left (rack) fabric:host_rack:info
            or ignoring (rack) sum by (peer, device, port) (fabric:port_fault:pairs{cause="no_answer"})
          )
          and on (peer, device, port) fabric:port_fault:cause{cause="no_answer"}
          unless on (peer, device, port) (fabric:port:down_seconds or fabric:port:vanished_seconds)
        for: 1m
        labels:
          component: fabric
          severity: critical
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricportsilent
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }} is active, and no ping is answered on {{ $value }} of its pairs.'
      - alert: FabricMTUBlackHole
        expr: |-
          (
            fabric:port_loss:median * on (peer) group_left (rack) fabric:host_rack:info
            or ignoring (rack) fabric:port_loss:median
          )
          and on (peer, device, port) fabric:port_fault:cause{cause="mtu"}
        for: 1m
        labels:
          component: fabric
          severity: critical
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricmtublackhole
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }} loses {{ $value | humanizePercentage }} of its pings of a full MTU, while small ones pass.'
      - alert: FabricPathsFailing
        expr: |-
          (
            fabric:port_loss:median * on (peer) group_left (rack) fabric:host_rack:info
            or ignoring (rack) fabric:port_loss:median
          )
          and on (peer, device, port) fabric:port_fault:cause{cause="paths"}
        for: 1m
        labels:
          component: fabric
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricpathsfailing
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }} loses some flows while others pass: {{ $value | humanizePercentage }} of its pings.'
      - alert: FabricCorruptPayload
        expr: |-
          fabric:port:corrupt * on (peer) group_left (rack) fabric:host_rack:info
          or ignoring (rack) fabric:port:corrupt
        labels:
          component: fabric
          severity: critical
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabriccorruptpayload
          summary: A payload arrived changed on {{ $value }} of the pairs of {{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }} within 15m.
      - alert: FabricPortLoss
        expr: |-
          (
            fabric:port_loss:median * on (peer) group_left (rack) fabric:host_rack:info
            or ignoring (rack) fabric:port_loss:median
          )
          unless on (peer, device, port) ALERTS{alertstate="firing", alertname=~"FabricPortDown|FabricPortVanished|FabricPortSilent|FabricMTUBlackHole|FabricPathsFailing|FabricCorruptPayload"}
        for: 3m
        labels:
          component: fabric
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricportloss
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }} loses {{ $value | humanizePercentage }} of its pings, to most of its peers.'
      - alert: FabricProbesFailing
        expr: |-
          (
            max without (cause) (fabric:port_fault:pairs{cause="failed"}) * on (peer) group_left (rack) fabric:host_rack:info
            or ignoring (rack) max without (cause) (fabric:port_fault:pairs{cause="failed"})
          )
          unless on (peer, device, port) last_over_time(ALERTS{alertstate="firing", alertname=~"FabricPortLoss|FabricPortDown|FabricPortVanished|FabricPortSilent|FabricMTUBlackHole|FabricPathsFailing|FabricCorruptPayload"}[15m])
          unless ignoring (rack, cause) (fabric:port_fault:pairs{device=""} and on (peer) last_over_time(ALERTS{alertstate="firing", alertname=~"FabricPortLoss|FabricPortDown|FabricPortVanished|FabricPortSilent|FabricMTUBlackHole|FabricPathsFailing|FabricCorruptPayload"}[15m]))
        for: 3m
        labels:
          component: fabric
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricprobesfailing
          summary: Module {{ $labels.module }} fails on {{ $value }} pairs of {{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }}.
      - record: fabric:port:accounted
        expr: |-
          group by (peer, device, port) (
            fabric:port_fault:cause or fabric:port:down_seconds or fabric:port:vanished_seconds
            or last_over_time(ALERTS{alertstate="firing", alertname=~"FabricPortLoss|FabricProbesFailing|FabricPortDown|FabricPortVanished|FabricPortSilent|FabricMTUBlackHole|FabricPathsFailing|FabricCorruptPayload"}[15m])
            or fabric:port:last_up_timestamp_seconds and on (rack, rail) (fabric:suspect_rack:score or last_over_time(ALERTS{alertstate="firing", alertname=~"FabricRackFailing"}[15m]))
          )
      - record: fabric:pair:unexplained
        expr: |-
          fabric:pair:fault
          unless on (host, device, port) label_replace(fabric:port:accounted, "host", "$1", "peer", "(.*)")
          unless on (peer, peer_device, peer_port) label_replace(label_replace(fabric:port:accounted, "peer_device", "$1", "device", "(.*)"), "peer_port", "$1", "port", "(.*)")
          unless on (peer) (
            fabric:host:unreachable
            or last_over_time(ALERTS{alertstate="firing", alertname=~"FabricHostUnreachable"}[15m])
          )
          unless on (host) label_replace(
            (
              fabric:host:unreachable
              or last_over_time(ALERTS{alertstate="firing", alertname=~"FabricHostUnreachable"}[15m])
            )
          , "host", "$1", "peer", "(.*)")
          unless (fabric:pair:fault{peer_device=""} and on (peer) fabric:port:accounted)
          unless (fabric:pair:fault{device=""} and on (host) label_replace(fabric:port:accounted, "host", "$1", "peer", "(.*)"))
      - alert: FabricSwitchLoss
        expr: count(fabric:pair:unexplained and ignoring (cause) fabric:pair:unexplained offset 3m)
        for: 1m
        labels:
          component: fabric
          severity: warning
        annotations:
          description: |-
            {{ range query "topk(20, fabric:pair:unexplained and ignoring (cause) fabric:pair:unexplained offset 3m)" | sortByLabel "peer" | sortByLabel "host" }}{{ .Labels.host }} {{ .Labels.device }} to {{ .Labels.peer }} {{ .Labels.peer_device }}, {{ .Labels.module }}: {{ .Labels.cause }} {{ .Value | humanizePercentage }}
            {{ end }}
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricswitchloss
          summary: '{{ $value }} pairs fail or lose pings, and no one port explains it: suspect a switch or a link between switches.'
  - name: fabric_exporter.performance
    interval: 30s
    rules:
      - record: fabric:port:rate_bytes_per_second
        expr: |-
          max by (peer, rack, device, port) (
            max by (instance, device, port) (last_over_time(fabric_port_rate_bytes_per_second[1m]) > 0)
            * on (instance) group_left (peer, rack) fabric:host:info
          )
      - record: fabric:port:load
        expr: |-
          max by (peer, rack, device, port) (
            max by (instance, device, port) (
              max by (instance, device, port) (
                label_replace(rate(fabric_port_transmit_bytes_total[2m]), "direction", "out", "", "")
                or rate(fabric_port_receive_bytes_total[2m])
              )
              or max by (instance, device, port) (
                label_replace(rate(fabric_port_transmit_packets_total[2m]), "direction", "out", "", "")
                or rate(fabric_port_receive_packets_total[2m])
              ) * max by (instance, device, port) (last_over_time(fabric_port_netdev_mtu_bytes[1m]))
            )
            * on (instance) group_left (peer, rack) fabric:host:info
          )
          / fabric:port:rate_bytes_per_second
      - record: fabric:port:loaded
        expr: group by (peer, device, port) (max_over_time(fabric:port:load[2m]) > 0.25)
      - record: fabric:port:busy
        expr: |-
          fabric:port:loaded
          or group by (peer, device, port) (
            2 * max without (rack) (
              label_replace(
                max by (peer, rack, device, port, module, scope) (
                  count by (instance, device, port, module, scope) (
                    last_over_time(fabric_probe_success[1m])
                    and on (peer, peer_device, peer_port) label_replace(label_replace(fabric:port:loaded, "peer_device", "$1", "device", "(.*)"), "peer_port", "$1", "port", "(.*)")
                  )
                  * on (instance) group_left (peer, rack) fabric:host:info
                ), "direction", "out", "", ""
              )
            )
            >= fabric:port_pairs:count
          )
      - record: fabric:port:class
        expr: |-
          topk by (peer, device, port) (
            1, group by (peer, device, port, link_layer, model) (fabric:port:info)
            * on (peer, device, port) group_left (rate) topk by (peer, device, port) (
              1, 0 * count_values by (peer, device, port) ("rate", fabric:port:rate_bytes_per_second) + 1
              or on (peer, device, port) group by (peer, device, port) (fabric:port:info)
            )
          )
      - record: fabric:port_rtt:median
        expr: |-
          max without (rack) (
            label_replace(
              max by (peer, rack, device, port, module, scope) (
                quantile by (instance, device, port, module, scope) (0.5, last_over_time(fabric_probe_rtt_seconds{quantile="0.5"}[1m]))
                * on (instance) group_left (peer, rack) fabric:host:info
              ), "direction", "out", "", ""
            )
          )
      - record: fabric:port_rtt:slowdown
        expr: |-
          (
            fabric:port_rtt:median
            unless on (peer, device, port) fabric:port:busy
            unless (fabric:port_rtt:median{device=""} and on (peer) fabric:port:busy)
          ) / last_over_time(fabric:port_rtt:baseline[1h])
      - record: fabric:port_rtt:fleet_slowdown
        expr: quantile by (module, scope, direction) (0.5, fabric:port_rtt:slowdown)
      - record: fabric:port_rtt:regressed
        expr: |-
          max by (peer, device, port, module) (min by (peer, device, port, module, direction) (fabric:port_rtt:slowdown))
          and max by (peer, device, port, module) (
            min by (peer, device, port, module, direction) (
              fabric:port_rtt:slowdown / on (module, scope, direction) group_left () clamp_min(fabric:port_rtt:fleet_slowdown, 1)
            ) > 1.5
            and sum by (peer, device, port, module, direction) (fabric:port_pairs:count) >= 3
          )
      - record: fabric:port_rtt:typical
        expr: |-
          quantile by (module, scope, direction, link_layer, model, rate) (
            0.5, (
              (
                fabric:port_rtt:median
                unless on (peer, device, port) fabric:port:busy
                unless (fabric:port_rtt:median{device=""} and on (peer) fabric:port:busy)
              )
              * on (peer, device, port) group_left (link_layer, model, rate) fabric:port:class
            )
          )
          and count by (module, scope, direction, link_layer, model, rate) (
            (
              (
                fabric:port_rtt:median
                unless on (peer, device, port) fabric:port:busy
                unless (fabric:port_rtt:median{device=""} and on (peer) fabric:port:busy)
              )
              * on (peer, device, port) group_left (link_layer, model, rate) fabric:port:class
            )
          ) >= 3
      - record: fabric:port_rtt:outlier
        expr: |-
          max by (peer, device, port, module) (
            min by (peer, device, port, module, direction) (
              (
                (
                  fabric:port_rtt:median
                  unless on (peer, device, port) fabric:port:busy
                  unless (fabric:port_rtt:median{device=""} and on (peer) fabric:port:busy)
                )
                * on (peer, device, port) group_left (link_layer, model, rate) fabric:port:class
              ) / on (module, scope, direction, link_layer, model, rate) group_left () fabric:port_rtt:typical
            ) > 1.5
            and sum by (peer, device, port, module, direction) (fabric:port_pairs:count) >= 3
          )
      - alert: FabricLatencyRegression
        expr: |-
          fabric:port_rtt:regressed * on (peer) group_left (rack) fabric:host_rack:info
          or ignoring (rack) fabric:port_rtt:regressed
        for: 15m
        labels:
          component: fabric
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabriclatencyregression
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }} has slowed. In module {{ $labels.module }}, round trips take {{ printf "%.1f" $value }} times as long as they used to.'
      - alert: FabricLatencyOutlier
        expr: |-
          fabric:port_rtt:outlier * on (peer) group_left (rack) fabric:host_rack:info
          or ignoring (rack) fabric:port_rtt:outlier
        for: 15m
        labels:
          component: fabric
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabriclatencyoutlier
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }} is slow. In module {{ $labels.module }}, round trips take {{ printf "%.1f" $value }} times as long as on comparable ports.'
      - alert: FabricFleetLatencyRegression
        expr: max by (module, scope) (fabric:port_rtt:fleet_slowdown) > 1.5
        for: 1h
        labels:
          component: fabric
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricfleetlatencyregression
          summary: Most ports have slowed{{ with $labels.scope }} in scope {{ . }}{{ end }}. In module {{ $labels.module }}, round trips take {{ printf "%.1f" $value }} times as long as they used to.
      - record: fabric:port_bandwidth:median
        expr: |-
          max without (rack) (
            label_replace(
              max by (peer, rack, device, port, module, scope) (
                quantile by (instance, device, port, module, scope) (0.5, last_over_time(fabric_probe_bandwidth_bytes_per_second[1m]))
                * on (instance) group_left (peer, rack) fabric:host:info
              ), "direction", "out", "", ""
            )
          )
          or max by (peer, device, port, direction, module, scope) (
            label_replace(
              label_replace(label_replace(
                quantile by (peer, peer_device, peer_port, module, scope) (0.5, last_over_time(fabric_probe_bandwidth_bytes_per_second[1m]))
              , "device", "$1", "peer_device", "(.*)"), "port", "$1", "peer_port", "(.*)"), "direction", "in", "", ""
            )
          )
      - record: fabric:port_bandwidth:slowdown
        expr: |-
          1 / (
            (
              fabric:port_bandwidth:median
              unless on (peer, device, port) fabric:port:busy
              unless (fabric:port_bandwidth:median{device=""} and on (peer) fabric:port:busy)
            ) / last_over_time(fabric:port_bandwidth:baseline[1h])
          )
      - record: fabric:port_bandwidth:fleet_slowdown
        expr: quantile by (module, scope, direction) (0.5, fabric:port_bandwidth:slowdown)
      - record: fabric:port_bandwidth:regressed
        expr: |-
          max by (peer, device, port, module) (min by (peer, device, port, module, direction) (fabric:port_bandwidth:slowdown))
          and max by (peer, device, port, module) (
            min by (peer, device, port, module, direction) (
              fabric:port_bandwidth:slowdown / on (module, scope, direction) group_left () clamp_min(fabric:port_bandwidth:fleet_slowdown, 1)
            ) > 1.3
            and sum by (peer, device, port, module, direction) (fabric:port_pairs:count) >= 3
          )
      - record: fabric:port_bandwidth:typical
        expr: |-
          quantile by (module, scope, direction, link_layer, model, rate) (
            0.5, (
              (
                fabric:port_bandwidth:median
                unless on (peer, device, port) fabric:port:busy
                unless (fabric:port_bandwidth:median{device=""} and on (peer) fabric:port:busy)
              )
              * on (peer, device, port) group_left (link_layer, model, rate) fabric:port:class
            )
          )
          and count by (module, scope, direction, link_layer, model, rate) (
            (
              (
                fabric:port_bandwidth:median
                unless on (peer, device, port) fabric:port:busy
                unless (fabric:port_bandwidth:median{device=""} and on (peer) fabric:port:busy)
              )
              * on (peer, device, port) group_left (link_layer, model, rate) fabric:port:class
            )
          ) >= 3
      - record: fabric:port_bandwidth:outlier
        expr: |-
          max by (peer, device, port, module) (
            min by (peer, device, port, module, direction) (
              1 / (
                (
                  (
                    fabric:port_bandwidth:median
                    unless on (peer, device, port) fabric:port:busy
                    unless (fabric:port_bandwidth:median{device=""} and on (peer) fabric:port:busy)
                  )
                  * on (peer, device, port) group_left (link_layer, model, rate) fabric:port:class
                ) / on (module, scope, direction, link_layer, model, rate) group_left () fabric:port_bandwidth:typical
              )
            ) > 1.3
            and sum by (peer, device, port, module, direction) (fabric:port_pairs:count) >= 3
          )
      - alert: FabricBandwidthRegression
        expr: |-
          fabric:port_bandwidth:regressed * on (peer) group_left (rack) fabric:host_rack:info
          or ignoring (rack) fabric:port_bandwidth:regressed
        for: 15m
        labels:
          component: fabric
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricbandwidthregression
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }} has slowed. In module {{ $labels.module }}, transfers take {{ printf "%.1f" $value }} times as long as they used to.'
      - alert: FabricBandwidthOutlier
        expr: |-
          fabric:port_bandwidth:outlier * on (peer) group_left (rack) fabric:host_rack:info
          or ignoring (rack) fabric:port_bandwidth:outlier
        for: 15m
        labels:
          component: fabric
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricbandwidthoutlier
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }} is slow. In module {{ $labels.module }}, transfers take {{ printf "%.1f" $value }} times as long as on comparable ports.'
      - alert: FabricFleetBandwidthRegression
        expr: max by (module, scope) (fabric:port_bandwidth:fleet_slowdown) > 1.3
        for: 1h
        labels:
          component: fabric
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricfleetbandwidthregression
          summary: Most ports have slowed{{ with $labels.scope }} in scope {{ . }}{{ end }}. In module {{ $labels.module }}, transfers take {{ printf "%.1f" $value }} times as long as they used to.
  - name: fabric_exporter.baselines
    interval: 20m
    rules:
      - record: fabric:port_rtt:sample
        expr: |-
          fabric:port_rtt:median
          unless fabric:port_rtt:slowdown > 1.5
          unless on (peer, device, port) (fabric:port:busy or fabric:suspect_port:score > 0.5)
      - record: fabric:port_rtt:baseline
        expr: quantile_over_time(0.5, fabric:port_rtt:sample[3d]) and count_over_time(fabric:port_rtt:sample[3d]) >= 3
      - record: fabric:port_bandwidth:sample
        expr: |-
          fabric:port_bandwidth:median
          unless fabric:port_bandwidth:slowdown > 1.3
          unless on (peer, device, port) (fabric:port:busy or fabric:suspect_port:score > 0.5)
      - record: fabric:port_bandwidth:baseline
        expr: quantile_over_time(0.5, fabric:port_bandwidth:sample[3d]) and count_over_time(fabric:port_bandwidth:sample[3d]) >= 3
      - record: fabric:port_rate:sample
        expr: max by (peer, device, port) (min_over_time(fabric:port:rate_bytes_per_second[2m]))
      - record: fabric:port_rate:best
        expr: max_over_time(fabric:port_rate:sample[3d])
      - record: fabric:device_pcie_width:sample
        expr: |-
          max by (peer, device) (
            max by (peer, rack, device) (
              max by (instance, device) (fabric_device_pcie_width_lanes)
              * on (instance) group_left (peer, rack) fabric:host:info
            )
          )
      - record: fabric:device_pcie_width:best
        expr: max_over_time(fabric:device_pcie_width:sample[3d])
  - name: fabric_exporter.ports
    interval: 30s
    rules:
      - alert: FabricPortFlapping
        expr: |-
          round(
            max by (peer, rack, device, port) (
              max by (instance, device, port) (
                increase(fabric_port_link_downs_total[15m]) unless resets(fabric_port_link_downs_total[15m]) > 0
                or increase(fabric_port_events_total{event="down"}[15m])
              )
              * on (instance) group_left (peer, rack) fabric:host:info
            )
          ) >= 3
        labels:
          component: fabric
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricportflapping
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }} went down {{ $value }} times within 15m.'
      - alert: FabricPortRateLow
        expr: |-
          fabric:port:rate_bytes_per_second
          / on (peer, device, port) group_left () last_over_time(fabric:port_rate:best[1h]) < 1
        for: 3m
        labels:
          component: fabric
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricportratelow
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }} runs at {{ $value | humanizePercentage }} of the rate that it had.'
      - alert: FabricPCIeWidthLow
        expr: |-
          max by (peer, rack, device) (
            max by (instance, device) (last_over_time(fabric_device_pcie_width_lanes[1m]))
            * on (instance) group_left (peer, rack) fabric:host:info
          )
          / on (peer, device) group_left () last_over_time(fabric:device_pcie_width:best[1h]) < 1
        for: 3m
        labels:
          component: fabric
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricpciewidthlow
          summary: '{{ $labels.peer }} {{ $labels.device }} has {{ $value | humanizePercentage }} of the PCIe lanes that it had.'
      - alert: FabricPhysicalErrors
        expr: |-
          60 * max by (peer, rack, device, port) (
            max by (instance, device, port) (
              label_replace(
                rate(fabric_port_physical_errors_total[2m]), "counter", "physical", "", ""
              )
              or rate(fabric_port_receive_errors_total[2m])
            )
            * on (instance) group_left (peer, rack) fabric:host:info
          ) > 0
        for: 3m
        labels:
          component: fabric
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricphysicalerrors
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }} keeps receiving damaged symbols or packets: {{ printf "%.1f" $value }} a minute.'
      - record: fabric:port_pause:frames_per_second
        expr: |-
          max by (peer, rack, device, port) (
            max by (instance, device, port) (
              rate(fabric_port_pause_frames_total[2m]) or rate(fabric_port_pfc_frames_total[2m])
            )
            * on (instance) group_left (peer, rack) fabric:host:info
          )
      - alert: FabricPauseStorm
        expr: |-
          fabric:port_pause:frames_per_second and on (peer, device, port) (
            max by (peer, rack, device, port) (
              max by (instance, device, port) (increase(fabric_port_pause_storm_errors_total[15m]))
              * on (instance) group_left (peer, rack) fabric:host:info
            ) > 0
            or (
              fabric:port_pause:frames_per_second > 500
              or max by (peer, rack, device, port) (
                max by (instance, device, port) (
                  rate(fabric_port_paused_seconds_total[2m]) or rate(fabric_port_pfc_paused_seconds_total[2m])
                )
                * on (instance) group_left (peer, rack) fabric:host:info
              ) > 0.5
            ) and on (peer, device, port) fabric:suspect_port:score > 0.5
          )
        for: 1m
        labels:
          component: fabric
          severity: critical
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricpausestorm
          summary: '{{ $labels.peer }}{{ if $labels.device }} {{ $labels.device }}/{{ $labels.port }}{{ end }} is in a pause storm, with {{ printf "%.0f" $value }} pause frames a second.'
      - alert: FabricDeviceStuck
        expr: |-
          max by (peer, rack, device) (
            min by (instance, device) (last_over_time(fabric_device_responsive[1m]))
            * on (instance) group_left (peer, rack) fabric:host:info
          ) == 0
        for: 3m
        labels:
          component: fabric
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricdevicestuck
          summary: The files of {{ $labels.peer }} {{ $labels.device }} have not been read in time for 3m.
  - name: fabric_exporter.rds
    interval: 30s
    rules:
      - record: fabric:rds_address:info
        expr: |-
          topk by (address) (
            1, max by (peer, rack, address) (
              group by (instance, address) (
                label_replace(group by (instance, local) (fabric_rds_connection_up), "address", "$1", "local", "(.*)")
              )
              * on (instance) group_left (peer, rack) fabric:host:info
            )
            or on (address) (last_over_time(fabric:rds_address:info[1h]) and on (peer) fabric:host:info)
          )
      - record: fabric:rds_link:down_timestamp_seconds
        expr: |-
          (
            time() * group by (local, remote, tos) (max_over_time(fabric_rds_connection_up[2m]) == 1)
            or last_over_time(fabric:rds_link:down_timestamp_seconds[1h]) > time() - 86400
          )
          and on (local, remote, tos) last_over_time(fabric_rds_connection_up[1m]) == 0
      - record: fabric:rds_link:fault
        expr: |-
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
      - record: fabric:rds_address:faults
        expr: |-
          count by (address, cause) (
            group by (address, other, cause) (
              label_replace(label_replace(fabric:rds_link:fault, "address", "$1", "local", "(.*)"), "other", "$1", "remote", "(.*)")
              or label_replace(label_replace(fabric:rds_link:fault, "address", "$1", "remote", "(.*)"), "other", "$1", "local", "(.*)")
            )
          )
      - record: fabric:rds_address:most
        expr: fabric:rds_address:faults > on (cause) group_left () max by (cause) (fabric:rds_address:faults) / 2
      - record: fabric:rds_address:blamed
        expr: |-
          fabric:rds_address:most
          or count by (address, cause) (
            group by (address, other, cause) (
              label_replace(label_replace(
                fabric:rds_link:fault
                unless on (local, cause) label_replace(fabric:rds_address:most, "local", "$1", "address", "(.*)")
                unless on (remote, cause) label_replace(fabric:rds_address:most, "remote", "$1", "address", "(.*)")
              , "address", "$1", "local", "(.*)"), "other", "$1", "remote", "(.*)")
              or label_replace(label_replace(
                fabric:rds_link:fault
                unless on (local, cause) label_replace(fabric:rds_address:most, "local", "$1", "address", "(.*)")
                unless on (remote, cause) label_replace(fabric:rds_address:most, "remote", "$1", "address", "(.*)")
              , "address", "$1", "remote", "(.*)"), "other", "$1", "local", "(.*)")
            )
          )
      - alert: FabricRDSConnectionDown
        expr: |-
          max without (cause) (fabric:rds_address:blamed{cause="down"}) * on (address) group_left (peer, rack) fabric:rds_address:info
          or on (address) max without (cause) (fabric:rds_address:blamed{cause="down"})
        for: 1m
        labels:
          component: fabric
          severity: critical
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricrdsconnectiondown
          summary: RDS connections are down between {{ $labels.address }}{{ with $labels.peer }} ({{ . }}){{ end }} and {{ $value }} other addresses.
      - alert: FabricRDSProbesFailing
        expr: |-
          max without (cause) (fabric:rds_address:blamed{cause="silent"}) * on (address) group_left (peer, rack) fabric:rds_address:info
          or on (address) max without (cause) (fabric:rds_address:blamed{cause="silent"})
        for: 3m
        labels:
          component: fabric
          severity: critical
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricrdsprobesfailing
          summary: RDS probes fail between {{ $labels.address }}{{ with $labels.peer }} ({{ . }}){{ end }} and {{ $value }} other addresses.
      - alert: FabricRDSBacklog
        expr: |-
          max without (cause) (fabric:rds_address:blamed{cause="backlog"}) * on (address) group_left (peer, rack) fabric:rds_address:info
          or on (address) max without (cause) (fabric:rds_address:blamed{cause="backlog"})
        for: 3m
        labels:
          component: fabric
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricrdsbacklog
          summary: RDS send queues do not empty between {{ $labels.address }}{{ with $labels.peer }} ({{ . }}){{ end }} and {{ $value }} other addresses.
      - alert: FabricRDSResetting
        expr: |-
          round(
            max by (peer, rack) (
              max by (instance) (
                increase(fabric_rds_stat_total{stat="conn_reset"}[15m]) unless on (instance) min_over_time(fabric_rds_connection_up[15m]) == 0
                unless on (instance) (
                  last_over_time(fabric:pair:failing[15m])
                  and on (remote) label_replace(
                    last_over_time(ALERTS{alertstate="firing", alertname=~"FabricRDSProbesFailing"}[15m])
                  , "remote", "$1", "address", "(.*)")
                )
                unless on (instance) (
                  last_over_time(fabric:pair:failing[15m])
                  and on (local) label_replace(
                    last_over_time(ALERTS{alertstate="firing", alertname=~"FabricRDSProbesFailing"}[15m])
                  , "local", "$1", "address", "(.*)")
                )
                or resets(fabric_rds_connection_up[15m])
              )
              * on (instance) group_left (peer, rack) fabric:host:info
            )
          ) >= 3
        for: 3m
        labels:
          component: fabric
          severity: warning
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricrdsresetting
          summary: RDS connections of {{ $labels.peer }} were reset {{ $value }} times within 15m.
  - name: fabric_exporter.agents
    interval: 30s
    rules:
      - record: fabric:pair:untested
        expr: |-
          group by (instance, module, scope, device, port, peer, peer_device, peer_port, reason, side) (
            increase(fabric_probe_failures_total{reason=~"denied|resources|resolve|agent_unreachable|unsupported|version"}[15m]) > 0
            unless ignoring (reason, side) last_over_time(fabric_probe_success[1m])
            unless fabric_probe_failures_total{reason="agent_unreachable", tos!=""}
          )
      - record: fabric:host:untested
        expr: |-
          sum by (peer, reason) (
            label_replace(
              max by (peer, rack, reason) (
                count by (instance, reason) (fabric:pair:untested{side="local"})
                * on (instance) group_left (peer, rack) fabric:host:info
              ), "side", "local", "", ""
            )
            or count by (peer, reason) (fabric:pair:untested{side!="local"})
          )
      - alert: FabricExporterDown
        expr: |-
          group by (instance, peer, rack) (fabric:host:info and on (job, instance) up == 0)
          or on (instance) group by (instance) (up{job=~"(.*/)?fabric[-_]exporter"} == 0)
        for: 3m
        labels:
          component: fabric_exporter
          severity: info
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricexporterdown
          summary: The exporter {{ with $labels.peer }}of {{ . }} {{ end }}at {{ $labels.instance }} has not been scraped for 3m.
      - alert: FabricProbesDenied
        expr: |-
          fabric:host:untested{reason=~"denied"} * on (peer) group_left (rack) fabric:host_rack:info
          or ignoring (rack) fabric:host:untested{reason=~"denied"}
        for: 3m
        labels:
          component: fabric_exporter
          severity: info
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricprobesdenied
          summary: '{{ $labels.peer }} denies the probes of {{ $value }} pairs.'
      - alert: FabricExporterResources
        expr: |-
          fabric:host:untested{reason=~"resources"} * on (peer) group_left (rack) fabric:host_rack:info
          or ignoring (rack) fabric:host:untested{reason=~"resources"}
        for: 3m
        labels:
          component: fabric_exporter
          severity: info
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricexporterresources
          summary: '{{ $labels.peer }} lacks locked memory or another resource for {{ $value }} pairs.'
      - alert: FabricPairsUntested
        expr: |-
          (
            fabric:host:untested{reason=~"resolve|agent_unreachable|unsupported|version"} * on (peer) group_left (rack) fabric:host_rack:info
            or ignoring (rack) fabric:host:untested{reason=~"resolve|agent_unreachable|unsupported|version"}
          )
          unless ignoring (rack) (fabric:host:untested{reason=~"resolve|agent_unreachable"} < on (peer) group_left () sum by (peer) (fabric:port_pairs:count{direction="in"}))
        for: 3m
        labels:
          component: fabric_exporter
          severity: info
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricpairsuntested
          summary: '{{ $value }} pairs of {{ $labels.peer }} cannot be tested: {{ $labels.reason }}.'
      - alert: FabricReloadFailed
        expr: |-
          time() - max by (peer, rack) (
            max by (instance) (fabric_exporter_config_last_reload_success_timestamp_seconds)
            * on (instance) group_left (peer, rack) fabric:host:info
          )
          and max by (peer, rack) (
            min by (instance) (fabric_exporter_config_last_reload_successful)
            * on (instance) group_left (peer, rack) fabric:host:info
          ) == 0
        for: 1m
        labels:
          component: fabric_exporter
          severity: info
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricreloadfailed
          summary: '{{ $labels.peer }} refused its new configuration, and runs the one of {{ $value | humanizeDuration }} ago.'
      - alert: FabricDiscoveryFailing
        expr: |-
          max by (peer, rack, kind) (
            count by (instance, kind) (fabric_discovery_success == 0)
            * on (instance) group_left (peer, rack) fabric:host:info
          )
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
            max by (instance) (fabric_mesh_peers)
            * on (instance) group_left (peer, rack) fabric:host:info
          )
          and on (peer) (
            max by (peer, rack) (
              max by (instance) (fabric_mesh_pairs{module!="rds_connections"} == 0)
              * on (instance) group_left (peer, rack) fabric:host:info
            )
            or fabric:host:info unless on (peer) fabric:port_pairs:count{direction="out"}
          )
        for: 15m
        labels:
          component: fabric_exporter
          severity: info
        annotations:
          runbook_url: https://github.com/fabric-exporter/fabric_exporter/blob/main/docs/alerts.md#fabricnothingprobed
          summary: '{{ $labels.peer }} lists {{ $value }} peers, and has a module that probes none, or no verdict at all.'
