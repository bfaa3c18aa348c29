# promtool test rules config/alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a healthy pair with passing trouble raises nothing
    interval: 1m
    input_series:
      - { series: 'zonewise_leader{pod="a"}', values: 1x60 }
      - { series: 'zonewise_leader{pod="b"}', values: 0x60 }
      - { series: 'zonewise_nodes{pod="a",state="ok"}', values: 9x60 }
      - { series: 'zonewise_nodes{pod="a",state="skipped"}', values: 1x60 }
      - { series: 'zonewise_nodes{pod="a",state="outdated"}', values: 0x9 3x10 0x39 }
      - { series: 'zonewise_nodes{pod="b",state="unresolved"}', values: 9x60 }
      - { series: 'zonewise_node_patches_total{pod="a",result="stale"}', values: 0+1x60 }
      - { series: 'zonewise_node_patches_total{pod="a",result="error"}', values: 0x4 1x55 }
      - { series: 'zonewise_ec2_calls_total{pod="a",operation="DescribeInstances",result="ok"}', values: 0+1x60 }
      - { series: 'zonewise_ec2_calls_total{pod="a",operation="DescribeInstances",result="throttled"}', values: 0+1x60 }
      - { series: 'zonewise_watch_errors_total{pod="a"}', values: 0x9 2x50 }
      - { series: 'zonewise_label_contests_total{pod="a"}', values: 0x60 }
      - { series: 'zonewise_switch_held{pod="a"}', values: 1x20 0x39 }
      - { series: 'zonewise_switch_blockers{pod="a",rule="node-selector"}', values: 2x20 0x39 }
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1h])
        eval_time: 60m
        exp_samples: []

  - name: standbys alone are no leader
    interval: 1m
    input_series:
      - { series: 'zonewise_leader{pod="a"}', values: 0x10 }
    alert_rule_test:
      - alertname: ZonewiseNoLeader
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: No zonewise replica leads, so new nodes get no zone labels from it.

  - name: bad nodes are counted once, and across a failover
    interval: 1m
    input_series:
      - { series: 'zonewise_leader{pod="a"}', values: 1x9 0x10 }
      - { series: 'zonewise_leader{pod="b"}', values: 0x9 1x10 }
      - { series: 'zonewise_nodes{pod="a",state="unresolved"}', values: 2x20 }
      - { series: 'zonewise_nodes{pod="b",state="unresolved"}', values: 2x20 }
      - { series: 'zonewise_nodes{pod="a",state="conflict"}', values: 1x20 }
      - { series: 'zonewise_nodes{pod="b",state="conflict"}', values: 1x20 }
    alert_rule_test:
      - alertname: ZonewiseNodesUnlabelled
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, state: unresolved }
            exp_annotations:
              summary: 2 node(s) stay unresolved. Run `zonewise nodes`.
      - alertname: ZonewiseZoneConflict
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, state: conflict }
            exp_annotations:
              summary: 1 node(s) carry a label that names the wrong zone. Run `zonewise nodes`.

  - name: lasting failures fire, but for a denied DescribeInstances
    interval: 1m
    input_series:
      - { series: 'zonewise_node_patches_total{pod="a",result="error"}', values: 0+1x20 }
      - { series: 'zonewise_ec2_calls_total{pod="a",operation="DescribeAvailabilityZones",result="denied"}', values: 0+1x20 }
      - { series: 'zonewise_ec2_calls_total{pod="a",operation="DescribeInstances",result="denied"}', values: 0+1x20 }
      - { series: 'zonewise_watch_errors_total{pod="a"}', values: 0+1x20 }
      - { series: 'zonewise_label_contests_total{pod="a"}', values: 0x10 1x9 }
    alert_rule_test:
      - alertname: ZonewisePatchesFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: The API server keeps refusing zonewise's patches to nodes.
      - alertname: ZonewiseEc2Failing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, operation: DescribeAvailabilityZones }
            exp_annotations:
              summary: Every DescribeAvailabilityZones call to EC2 fails.
      - alertname: ZonewiseWatchFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: zonewise keeps losing its watch on nodes.
      - alertname: ZonewiseLabelContested
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Another writer keeps undoing a zone label. The LabelContested Event names it.

  - name: a blocker holds the switch before it, and is critical only after it
    interval: 1m
    input_series:
      - { series: 'zonewise_leader{pod="a"}', values: 1x60 }
      - { series: 'zonewise_switch_held{pod="a"}', values: 1x39 0x20 }
      - { series: 'zonewise_switch_blockers{pod="a",rule="csi-collision"}', values: 1x39 0x9 1x10 }
    alert_rule_test:
      - alertname: ZonewiseSwitchHeld
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: info }
            exp_annotations:
              summary: The switch of the zone label's style is held. Run `zonewise plan`.
      - { alertname: ZonewiseSwitchUnsafe, eval_time: 35m, exp_alerts: [] }
      - { alertname: ZonewiseSwitchHeld, eval_time: 60m, exp_alerts: [] }
      - alertname: ZonewiseSwitchUnsafe
        eval_time: 60m
        exp_alerts:
          - exp_labels: { severity: critical, rule: csi-collision }
            exp_annotations:
              summary: Since the switch, 1 object(s) break the rule csi-collision. See the SwitchUnsafe Event.
