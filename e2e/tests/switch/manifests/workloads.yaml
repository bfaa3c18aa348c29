# Every kind of controller, each choosing a zone by name in another way.
apiVersion: v1
kind: List
items:
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: agent}
    spec:
      selector: {matchLabels: {app: agent}}
      template:
        metadata: {labels: {app: agent}}
        spec:
          containers: &containers [{name: main, image: app}]
          nodeSelector: &in-a {topology.kubernetes.io/zone: us-east-1a, kubernetes.io/os: linux}
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: shy}
    spec:
      selector: {matchLabels: {app: shy}}
      template:
        metadata: {labels: {app: shy}}
        spec:
          containers: *containers
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                  - matchExpressions:
                      - {key: topology.kubernetes.io/zone, operator: NotIn, values: [us-east-1c]}
  # A cure must keep the requirements and terms that are not about zones.
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: edge}
    spec:
      selector: {matchLabels: {app: edge}}
      template:
        metadata: {labels: {app: edge}}
        spec:
          containers: *containers
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                  - matchExpressions:
                      - {key: kubernetes.io/hostname, operator: In, values: [b]}
                  - matchExpressions:
                      - {key: kubernetes.io/hostname, operator: NotIn, values: [a]}
                      - {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1a, us-east-1c]}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec:
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}}
        spec:
          containers: *containers
          nodeSelector: {topology.kubernetes.io/zone: us-east-1b}
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                  - matchExpressions:
                      - {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1a, us-east-1b]}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: idle}
    spec:
      replicas: 0
      selector: {matchLabels: {app: idle}}
      template:
        metadata: {labels: {app: idle}}
        spec:
          containers: *containers
          nodeSelector: {failure-domain.beta.kubernetes.io/zone: us-east-1c}
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: db}
    spec:
      # With one, the patch would be an outage, and get no command.
      replicas: 2
      selector: {matchLabels: {app: db}}
      template:
        metadata: {labels: {app: db}}
        spec: {containers: *containers, nodeSelector: *in-a}
  - apiVersion: apps/v1
    kind: ReplicaSet
    metadata: {name: legacy}
    spec:
      selector: {matchLabels: {app: legacy}}
      template:
        metadata: {labels: {app: legacy}}
        spec: {containers: *containers, nodeSelector: *in-a}
  - apiVersion: batch/v1
    kind: CronJob
    metadata: {name: backup}
    spec:
      schedule: "@daily"
      jobTemplate:
        spec:
          template:
            metadata: {labels: {app: backup}}
            spec: {containers: *containers, nodeSelector: *in-a, restartPolicy: Never}
