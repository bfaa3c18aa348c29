{{- if .Values.podZoneId }}
{{- $policy := "MutatingAdmissionPolicy" }}
{{- $binding := "MutatingAdmissionPolicyBinding" }}
# The controller makes the one table. That goes with this definition, so no stale IDs are left behind.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: zoneidtables.zonewise.internal
  labels:
    {{- include "zonewise.labels" . | nindent 4 }}
spec:
  group: zonewise.internal
  scope: Cluster
  names: {kind: ZoneIdTable, plural: zoneidtables, singular: zoneidtable}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: The zone IDs that pods get. The zonewise controller keeps it, and undoes edits.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              # Otherwise managedFields would list every node a second time.
              x-kubernetes-map-type: atomic
              properties:
                roles:
                  description: The roles of the further accounts that `zones` holds for.
                  type: array
                  items: {type: string}
                zones:
                  description: The ID for each value of a node's zone label on which all accounts and nodes agree.
                  type: object
                  additionalProperties: {type: string}
                nodes:
                  description: By name, the nodes for which `zones` has no answer, or one that must not be given.
                  type: object
                  additionalProperties:
                    type: object
                    properties:
                      uid: {type: string}
                      zone: {type: string, description: The entry counts only while the node has this zone label.}
                      id: {type: string, description: "Without it, the node's pods get none."}
                      withdrawsZone: {type: boolean, description: This node keeps its zone out of `zones`.}
---
# Gives a pod its node's ID in the same write that gives it the node.
# Every policy here ignores its own failures, so that scheduling never depends on one.
{{ include "zonewise.policyHead" (list . $policy "zonewise-zone-id-table") }}
spec:
  failurePolicy: Ignore
  # For a node that has only just joined, Kubernetes may add the zone label in its second pass.
  reinvocationPolicy: IfNeeded
  # Never a built-in kind. All policies share one watch of that, and removing one can stop it for the others.
  paramKind: {apiVersion: zonewise.internal/v1, kind: ZoneIdTable}
  {{- include "zonewise.matchCreating" (list . (list "pods" "pods/binding")) | nindent 2 }}
  matchConditions:
    - name: has-a-node
      expression: {{ printf "%s != ''" (include "zonewise.nodeName" .) | quote }}
  variables:
    # Kubernetes has copied this from the node by now.
    - name: zone
      expression: object.metadata.?labels[?'topology.kubernetes.io/zone'].orValue('')
    - name: node
      expression: {{ include "zonewise.nodeName" . | quote }}
    - name: goesByNode
      expression: >-
        params.spec.?nodes[?variables.node].hasValue() &&
        params.spec.nodes[variables.node].?zone.orValue('') == variables.zone
    - name: id
      expression: >-
        variables.goesByNode ? params.spec.nodes[variables.node].?id.orValue('')
        : params.spec.?zones[?variables.zone].orValue('')
  {{- include "zonewise.setZoneId" . | nindent 2 }}
---
{{ include "zonewise.policyHead" (list . $binding "zonewise-zone-id-table") }}
spec:
  policyName: zonewise-zone-id-table
  paramRef: {name: zonewise, parameterNotFoundAction: Allow}
---
# A Binding cannot take an ID away, so one that came with a pod's template goes when the pod is created.
{{ include "zonewise.policyHead" (list . $policy "zonewise-zone-id-template") }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  {{- include "zonewise.matchCreating" (list . (list "pods")) | nindent 2 }}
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
{{- end }}
