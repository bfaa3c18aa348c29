# Prometheus rules; docs/operations.md says what to do about each. Gauges are read from the leader
# only, and summed without the pod's labels so that a failover does not restart an alert.
groups:
  - name: zonewise
    rules:
      - alert: ZonewiseNoLeader
        expr: absent(zonewise_leader == 1)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: No zonewise replica leads, so new nodes get no zone labels from it.

      - alert: ZonewiseNodesUnlabelled
        expr: >-
          sum without (instance, pod) (
            zonewise_nodes{state=~"outdated|waiting|unresolved"} and ignoring (state) zonewise_leader == 1
          ) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} node(s) stay {{ $labels.state }}. Run `zonewise nodes`."

      - alert: ZonewiseZoneConflict
        expr: >-
          sum without (instance, pod) (
            zonewise_nodes{state="conflict"} and ignoring (state) zonewise_leader == 1
          ) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} node(s) carry a label that names the wrong zone. Run `zonewise nodes`."

      - alert: ZonewisePatchesFailing
        expr: sum without (instance, pod, result) (rate(zonewise_node_patches_total{result="error"}[10m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The API server keeps refusing zonewise's patches to nodes.

      # A policy without DescribeInstances is a working one.
      - alert: ZonewiseEc2Failing
        expr: >-
          sum without (instance, pod, result) (
            rate(zonewise_ec2_calls_total{result!="ok"}[10m])
            unless zonewise_ec2_calls_total{operation="DescribeInstances",result="denied"}
          ) > 0
          unless
          sum without (instance, pod, result) (rate(zonewise_ec2_calls_total{result="ok"}[10m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Every {{ $labels.operation }} call to EC2 fails."

      - alert: ZonewiseWatchFailing
        expr: sum without (instance, pod) (rate(zonewise_watch_errors_total[5m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: zonewise keeps losing its watch on nodes.

      - alert: ZonewiseLabelContested
        expr: sum without (instance, pod) (increase(zonewise_label_contests_total[30m])) > 0
        labels:
          severity: warning
        annotations:
          summary: Another writer keeps undoing a zone label. The LabelContested Event names it.

      - alert: ZonewiseSwitchHeld
        expr: sum without (instance, pod) (zonewise_switch_held and zonewise_leader == 1) > 0
        for: 30m
        labels:
          severity: info
        annotations:
          summary: The switch of the zone label's style is held. Run `zonewise plan`.

      - alert: ZonewiseSwitchUnsafe
        expr: >-
          sum without (instance, pod) (
            zonewise_switch_blockers and ignoring (rule) (zonewise_switch_held == 0 and zonewise_leader == 1)
          ) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Since the switch, {{ $value }} object(s) break the rule {{ $labels.rule }}. See the SwitchUnsafe Event."
