{{- /* Kubernetes keeps Events about Nodes in `default`. */}}
{{- range $namespace := list .Release.Namespace "default" | uniq }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: {{ quote $namespace }}
  {{- include "zonewise.clusterMetadata" $ | nindent 2 }}
rules:
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  {{- if eq $namespace $.Release.Namespace }}
  # `create` can go by name because the controller creates both by server-side apply.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [zonewise]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [zonewise]
    verbs: [get, watch, create, patch]
  {{- if $.Values.podZoneId }}
  # In an upgrade, the old replicas keep this ConfigMap right until a new one deletes it.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [zonewise-zone-ids]
    verbs: [get, list, watch, patch, delete]
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: {{ quote $namespace }}
  {{- include "zonewise.clusterMetadata" $ | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: zonewise
{{ include "zonewise.subjects" $ }}
{{- end }}
