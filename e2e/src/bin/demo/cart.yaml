apiVersion: apps/v1
kind: Deployment
metadata: {name: cart}
spec:
  replicas: 3
  selector:
    matchLabels: {app: cart}
  template:
    metadata:
      labels: {app: cart}
    spec:
      nodeSelector: {topology.kubernetes.io/zone: us-east-1b}
      containers:
        - name: cart
          image: cart
          resources:
            requests: {cpu: 250m}
