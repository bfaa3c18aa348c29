apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "zonewise.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # A broken controller must never hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "zonewise.selectorLabels" . | nindent 6 }}
