apiVersion: v2
name: zonewise
description: Keeps AWS zone names and IDs right on Kubernetes nodes
type: application
version: 0.1.0
appVersion: 0.1.0
# ValidatingAdmissionPolicy is stable from 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [aws, topology, zones]
