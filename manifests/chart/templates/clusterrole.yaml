apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "zonewise.clusterMetadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  {{- if .Values.podZoneId }}
  - apiGroups: [zonewise.internal]
    resources: [zoneidtables]
    resourceNames: [zonewise]
    verbs: [get, list, watch, create, patch]
  {{- end }}
  {{- if include "zonewise.switching" . }}
  # A switch first reads everything that it could break.
  - apiGroups: [""]
    resources: [pods, persistentvolumes, namespaces, replicationcontrollers]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets, replicasets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [list]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [list]
  - apiGroups: [crd.k8s.amazonaws.com]
    resources: [eniconfigs]
    verbs: [list]
  {{- range .Values.customResourceGroups }}
  {{- /* Secrets are in the group "". This check holds even where the schema is skipped. */}}
  {{- if not (regexMatch "^[a-z0-9][a-z0-9-]*(\\.[a-z0-9-]+)+$" (toString .)) }}
  {{- fail (printf "customResourceGroups: %q is not the name of a custom API group, such as keda.sh" (toString .)) }}
  {{- end }}
  - apiGroups: [{{ quote . }}]
    resources: ["*"]
    verbs: [list]
  {{- end }}
  # Annotating a Service refreshes the zones in its EndpointSlices.
  - apiGroups: [""]
    resources: [services]
    verbs: [list, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "zonewise.clusterMetadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: zonewise
{{ include "zonewise.subjects" . }}
