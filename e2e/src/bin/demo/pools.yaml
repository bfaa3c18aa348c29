apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: main}
status:
  subnets:
    - {zone: us-east-1a, zoneID: use1-az6}
    - {zone: us-east-1c, zoneID: use1-az2}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: main}
      requirements:
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: gpu}
spec:
  limits: {cpu: 64}
  template:
    metadata: {labels: {team: ml}}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: main}
      requirements:
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [g]}
status:
  resources: {cpu: 64}
---
apiVersion: v1
kind: Pod
metadata: {name: trainer}
spec:
  containers: [{name: trainer, image: trainer, resources: {requests: {cpu: 8}}}]
  nodeSelector: {team: ml, karpenter.k8s.aws/instance-category: g}
