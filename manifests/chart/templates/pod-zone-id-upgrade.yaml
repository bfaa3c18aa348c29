{{- /*
Earlier charts gave pods their ID from a ConfigMap. Their policy stays, for two reasons:

- It serves until the controller has made the ZoneIdTable, and deleted the ConfigMap.
- It may have started the API server's watch of ConfigMaps, which all policies share. Deleting it
  would freeze the others' parameters until a restart (kubernetes/kubernetes#130887). So it
  outlives the release, and does nothing once its ConfigMap is gone.
*/}}
{{- $asked := .Values.podZoneIdUpgradeFromConfigMap }}
{{- $hasConfigMap := false }}
{{- $hasPolicyToKeep := false }}
{{- $served := include "zonewise.mutatingApiVersion" . }}
{{- if and .Release.IsUpgrade $served }}
{{- with lookup $served "MutatingAdmissionPolicy" "" "zonewise-zone-id" }}
{{- $hasPolicyToKeep = not (dig "metadata" "annotations" "helm.sh/resource-policy" "" .) }}
{{- $hasConfigMap = lookup "v1" "ConfigMap" $.Release.Namespace "zonewise-zone-ids" }}
{{- end }}
{{- end }}

{{- define "zonewise.keep" -}}
annotations:
  helm.sh/resource-policy: keep
  argocd.argoproj.io/sync-options: Prune=false,Delete=false
  argocd.argoproj.io/compare-options: IgnoreExtraneous
{{- end }}

{{- if and .Values.podZoneId (or $asked $hasConfigMap) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: {{ .Release.Namespace | quote }}
  name: zonewise-zone-ids
  labels:
    {{- include "zonewise.labels" . | nindent 4 }}
{{- end }}
{{- if or $asked $hasConfigMap $hasPolicyToKeep }}
---
{{ include "zonewise.policyHead" (list . "MutatingAdmissionPolicy" "zonewise-zone-id") }}
  {{- include "zonewise.keep" . | nindent 2 }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  paramKind: {apiVersion: v1, kind: ConfigMap}
  {{- include "zonewise.matchCreating" (list . (list "pods" "pods/binding")) | nindent 2 }}
  matchConditions:
    # Policies run in no set order, and the table's answer must win.
    - name: has-no-id
      expression: "!object.metadata.?annotations[?'topology.k8s.aws/zone-id'].hasValue()"
    - name: has-a-node
      expression: {{ printf "%s != ''" (include "zonewise.nodeName" .) | quote }}
  variables:
    - name: node
      expression: {{ include "zonewise.nodeName" . | quote }}
    - name: id
      expression: >-
        params.?data.?version.orValue('') != '1' ? '' :
        params.data.filter(id, params.data[id].contains('\n' + variables.node + '\n'))[?0].orValue('')
  {{- include "zonewise.setZoneId" . | nindent 2 }}
---
{{ include "zonewise.policyHead" (list . "MutatingAdmissionPolicyBinding" "zonewise-zone-id") }}
  {{- include "zonewise.keep" . | nindent 2 }}
spec:
  policyName: zonewise-zone-id
  paramRef:
    namespace: {{ .Release.Namespace | quote }}
    name: zonewise-zone-ids
    parameterNotFoundAction: Allow
{{- end }}
