{{- if .Values.admissionPolicy.enabled }}
# RBAC cannot limit a patch to some fields, and whoever may patch a node's labels and taints can
# draw any pod, with its secrets, to a node of their choice.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "zonewise.clusterMetadata" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [nodes, services]
  matchConditions:
    - name: only-zonewise
      {{- $account := printf "system:serviceaccount:%s:zonewise" .Release.Namespace }}
      expression: {{ printf "request.userInfo.username == %s" (toJson $account) | quote }}
  variables:
    - name: ourLabels
      expression: >-
        request.resource.resource == 'nodes' ? [
          'topology.kubernetes.io/zone',
          'topology.kubernetes.io/region',
          'topology.k8s.aws/zone-id',
          'failure-domain.beta.kubernetes.io/zone'
        ] : []
    - name: ourAnnotations
      expression: "request.resource.resource == 'services' ? ['zonewise/zones-refreshed-at'] : []"
  # The API server itself ignores a change of status here, and refuses one of name or uid.
  validations:
    {{- range $field, $ours := dict "labels" "ourLabels" "annotations" "ourAnnotations" }}
    - message: zonewise may set only its own {{ $field }}
      reason: Forbidden
      expression: >-
        object.metadata.?{{ $field }}.orValue({}).all(key, key in variables.{{ $ours }} ||
          object.metadata.?{{ $field }}[?key] == oldObject.metadata.?{{ $field }}[?key])
    - message: zonewise may not remove {{ $field }}
      reason: Forbidden
      expression: >-
        oldObject.metadata.?{{ $field }}.orValue({}).all(key, object.metadata.?{{ $field }}[?key].hasValue()
        {{- /* Earlier charts put this mark on nodes. */}}
        {{- if and $.Values.podZoneId (eq $field "labels") }} || key == 'zonewise/stale-zone-id'{{ end }})
    {{- end }}
    {{- range list "spec" "metadata.finalizers" "metadata.ownerReferences" "metadata.generateName" }}
    {{- $optional := replace "." ".?" . }}
    - message: zonewise may not change {{ . }}
      reason: Forbidden
      expression: object.?{{ $optional }} == oldObject.?{{ $optional }}
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "zonewise.clusterMetadata" . | nindent 2 }}
spec:
  policyName: zonewise
  validationActions: [Deny]
{{- end }}
