{{/* The parts that the policies in pod-zone-id.yaml share. */}}

{{- define "zonewise.mutatingApiVersion" -}}
{{- $served := "" }}
{{- range list "v1alpha1" "v1beta1" "v1" }}
{{- if $.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) }}
{{- $served = printf "admissionregistration.k8s.io/%s" . }}
{{- end }}
{{- end }}
{{- $served | required "podZoneId needs MutatingAdmissionPolicy, which this cluster does not serve. Kubernetes has it from 1.36. On 1.34 and 1.35, start kube-apiserver with --feature-gates=MutatingAdmissionPolicy=true and --runtime-config=admissionregistration.k8s.io/v1beta1=true. `helm template` asks no cluster: pass --api-versions admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" }}
{{- end }}

{{/* The head of an object. It takes the chart's context, the kind and the name. */}}
{{- define "zonewise.policyHead" -}}
apiVersion: {{ include "zonewise.mutatingApiVersion" (index . 0) }}
kind: {{ index . 1 }}
metadata:
  name: {{ index . 2 }}
  labels:
    {{- include "zonewise.labels" (index . 0) | nindent 4 }}
{{- end }}

{{- define "zonewise.publishedIdsRef" -}}
paramRef:
  namespace: {{ .Release.Namespace | quote }}
  name: zonewise-zone-ids
  parameterNotFoundAction: Allow
{{- end }}

{{/* CEL for the ID that the ConfigMap has for the node with this name, or ''. */}}
{{- define "zonewise.publishedId" -}}
params.?data.?version.orValue('') != '1' ? '' :
params.data.filter(id, params.data[id].contains('\n' + {{ . }} + '\n'))[?0].orValue('')
{{- end }}

{{/* CEL for the node that a Binding or a new pod names, or ''. */}}
{{- define "zonewise.nodeName" -}}
(request.kind.kind == 'Binding' ? object.?target.?name : object.?spec.?nodeName).orValue('')
{{- end }}

{{/* The requests that put a pod on a node. */}}
{{- define "zonewise.podPlacements" -}}
matchConstraints:
  {{- with .Values.podZoneIdNamespaceSelector }}
  namespaceSelector:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [pods, pods/binding, bindings]
{{- end }}

{{/* Sets a key of `labels` or `annotations` to a CEL value, or removes it where that is ''. */}}
{{- define "zonewise.setOrRemove" -}}
- patchType: JSONPatch
  jsonPatch:
    expression: >-
      {{- $path := printf "/metadata/%s/%s" .field (replace "/" "~1" .key) }}
      {{- with .unless }}
      {{ . }} ? [] :
      {{- end }}
      {{ .value }} == '' ? (
        object.metadata.?{{ .field }}[?'{{ .key }}'].hasValue() ? [JSONPatch{op: 'remove', path: '{{ $path }}'}] : []
      ) : has(object.metadata.{{ .field }}) ? [JSONPatch{op: 'add', path: '{{ $path }}', value: {{ .value }}}]
      : [JSONPatch{op: 'add', path: '/metadata/{{ .field }}', value: {'{{ .key }}': {{ .value }}}}]
{{- end }}

{{/*
Gives a Binding or a new pod the ID in `variables.id`, and no other. A new pod that has a controller
keeps its labels: the controller may select by this one, and would make pods without end.
*/}}
{{- define "zonewise.setZoneId" -}}
{{- $edit := dict "key" "topology.k8s.aws/zone-id" "value" "variables.id" -}}
mutations:
  {{- include "zonewise.setOrRemove" (merge (dict "field" "annotations") $edit) | nindent 2 }}
  {{- include "zonewise.setOrRemove" (merge (dict "field" "labels" "unless" "has(object.metadata.ownerReferences)") $edit) | nindent 2 }}
{{- end }}
