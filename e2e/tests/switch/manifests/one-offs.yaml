# Workloads whose selector cannot be edited.
apiVersion: batch/v1
kind: Job
metadata: {name: import}
spec:
  template:
    metadata: {labels: {app: import}}
    spec:
      containers: [{name: main, image: app}]
      nodeSelector: {topology.kubernetes.io/zone: us-east-1a}
      restartPolicy: Never
---
apiVersion: v1
kind: Pod
metadata: {name: solo, labels: {app: solo}}
spec:
  containers: [{name: main, image: app}]
  nodeSelector: {topology.kubernetes.io/zone: us-east-1a}
