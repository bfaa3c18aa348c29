apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Pod
    metadata:
      name: leaky
      namespace: kube-system
      annotations: {example.com/token: hunter2-annotation}
    spec:
      nodeSelector: &zonal {topology.kubernetes.io/zone: us-east-1d}
      initContainers:
        - {name: init, image: app, env: [{name: TOKEN, value: hunter2-init}]}
      containers: &containers
        - name: main
          image: app
          command: [serve, --token=hunter2-command]
          args: [--password=hunter2-argument]
          env: [{name: PASSWORD, value: hunter2-environment}]
          livenessProbe: {exec: {command: [check, hunter2-probe]}}
      volumes:
        - {name: inline, csi: {driver: secrets.example.com, volumeAttributes: {key: hunter2-attribute}}}
  - apiVersion: batch/v1
    kind: CronJob
    metadata: {name: backup, namespace: kube-system}
    spec:
      schedule: "@daily"
      jobTemplate:
        spec:
          template:
            metadata: {annotations: {example.com/token: hunter2-template}}
            spec: {restartPolicy: Never, nodeSelector: *zonal, containers: *containers}
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: db, namespace: kube-system}
    spec:
      selector: {matchLabels: {app: db}}
      template:
        metadata: {labels: {app: db}}
        spec: {containers: *containers}
      volumeClaimTemplates:
        - metadata: {name: data}
          spec: {accessModes: [ReadWriteOnce], storageClassName: gone, resources: {requests: {storage: 1Gi}}}
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: aws-node, namespace: kube-system}
    spec:
      selector: {matchLabels: {app: aws-node}}
      template:
        metadata: {labels: {app: aws-node}}
        spec:
          containers:
            - name: aws-node
              image: cni
              env:
                - {name: AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG, value: "true"}
                - {name: ENI_CONFIG_LABEL_DEF, value: topology.kubernetes.io/zone}
                - {name: AWS_SECRET_ACCESS_KEY, value: hunter2-cni}
  - apiVersion: v1
    kind: Service
    metadata:
      name: near
      namespace: kube-system
      annotations: {example.com/token: hunter2-service}
    spec: {ports: [{port: 80}], selector: {app: db}, trafficDistribution: PreferClose}
  - apiVersion: storage.k8s.io/v1
    kind: CSIDriver
    metadata: {name: efs.csi.aws.com}
    spec: {attachRequired: false}
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: zonewise, namespace: kube-system}
    data:
      version: "1"
      zones: '[{"name": "us-east-1d", "id": "use1-az4", "region": "us-east-1"}]'
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: settings, namespace: kube-system}
    data: {password: hunter2-configmap}
