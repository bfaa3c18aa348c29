{{- if .Values.podZoneId }}
{{- $policy := "MutatingAdmissionPolicy" }}
{{- $binding := "MutatingAdmissionPolicyBinding" }}
# The controller fills this in. It is the chart's, so that uninstalling leaves no stale IDs.
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: {{ .Release.Namespace | quote }}
  name: zonewise-zone-ids
  labels:
    {{- include "zonewise.labels" . | nindent 4 }}
---
# Gives a pod its node's ID in the same write that gives it the node.
# Every policy here ignores its own failures, so that scheduling never depends on one.
{{ include "zonewise.policyHead" (list . $policy "zonewise-zone-id") }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  paramKind: {apiVersion: v1, kind: ConfigMap}
  {{- include "zonewise.podPlacements" . | nindent 2 }}
  matchConditions:
    - name: has-a-node
      expression: {{ printf "%s != ''" (include "zonewise.nodeName" .) | quote }}
  variables:
    - name: node
      expression: {{ include "zonewise.nodeName" . | quote }}
    - name: id
      expression: >-
        {{- include "zonewise.publishedId" "variables.node" | nindent 8 }}
  {{- include "zonewise.setZoneId" . | nindent 2 }}
---
{{ include "zonewise.policyHead" (list . $binding "zonewise-zone-id") }}
spec:
  policyName: zonewise-zone-id
  {{- include "zonewise.publishedIdsRef" . | nindent 2 }}
---
# A Binding cannot take an ID away, so one that came with a pod's template goes when the pod is created.
{{ include "zonewise.policyHead" (list . $policy "zonewise-zone-id-template") }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  {{- include "zonewise.podPlacements" . | nindent 2 }}
  matchConditions:
    - name: has-an-id-and-no-node
      expression: >-
        {{ include "zonewise.nodeName" . }} == '' && (
          object.metadata.?annotations[?'topology.k8s.aws/zone-id'].hasValue() ||
          object.metadata.?labels[?'topology.k8s.aws/zone-id'].hasValue())
  variables:
    - name: id
      expression: "''"
  {{- include "zonewise.setZoneId" . | nindent 2 }}
---
{{ include "zonewise.policyHead" (list . $binding "zonewise-zone-id-template") }}
spec:
  policyName: zonewise-zone-id-template
---
# A node can come back under its old name, in another zone, while the controller is down. This marks a
# new node whose name the ConfigMap has under another ID, until a status update finds that mended.
{{ include "zonewise.policyHead" (list . $policy "zonewise-mark-stale-node") }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [nodes]
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [nodes/status]
  matchConditions:
    - name: is-new-or-marked
      expression: request.operation == 'CREATE' || object.metadata.?labels[?'zonewise/stale-zone-id'].hasValue()
  variables:
    - name: published
      expression: >-
        {{- include "zonewise.publishedId" "object.metadata.?name.orValue('')" | nindent 8 }}
    - name: mark
      expression: >-
        variables.published in ['', object.metadata.?labels[?'topology.k8s.aws/zone-id'].orValue('')] ? '' : 'true'
  mutations:
    {{- include "zonewise.setOrRemove" (dict "field" "labels" "key" "zonewise/stale-zone-id" "value" "variables.mark") | nindent 4 }}
---
{{ include "zonewise.policyHead" (list . $binding "zonewise-mark-stale-node") }}
spec:
  policyName: zonewise-mark-stale-node
  {{- include "zonewise.publishedIdsRef" . | nindent 2 }}
---
# On a marked node, the node's own label counts. Asking every node in this way would be far too slow.
{{ include "zonewise.policyHead" (list . $policy "zonewise-zone-id-stale-node") }}
spec:
  failurePolicy: Ignore
  # Policies run in no set order, and this one must have the last word.
  reinvocationPolicy: IfNeeded
  paramKind: {apiVersion: v1, kind: Node}
  {{- include "zonewise.podPlacements" . | nindent 2 }}
  matchConditions:
    - name: is-on-this-node
      expression: {{ printf "%s == params.metadata.name" (include "zonewise.nodeName" .) | quote }}
  variables:
    - name: id
      expression: params.metadata.labels[?'topology.k8s.aws/zone-id'].orValue('')
  {{- include "zonewise.setZoneId" . | nindent 2 }}
---
{{ include "zonewise.policyHead" (list . $binding "zonewise-zone-id-stale-node") }}
spec:
  policyName: zonewise-zone-id-stale-node
  paramRef:
    selector:
      matchLabels:
        zonewise/stale-zone-id: "true"
    parameterNotFoundAction: Allow
{{- end }}
