# A database whose volume is in us-east-1d.
apiVersion: v1
kind: PersistentVolume
metadata: {name: orders}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 100Gi}
  csi: {driver: disk.csi.example.com, volumeHandle: orders}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: topology.k8s.aws/zone-id, operator: In, values: [use1-az4]}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: orders}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 100Gi}}
  storageClassName: ""
  volumeName: orders
---
apiVersion: v1
kind: Pod
metadata: {name: db-0, labels: {app: db}}
spec:
  containers: [{name: db, image: postgres}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: orders}}]
---
# An agent that picks its zone by name.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      containers: [{name: agent, image: agent}]
      nodeSelector: {topology.kubernetes.io/zone: us-east-1d}
      terminationGracePeriodSeconds: 0
