{{/*
Objects are named `zonewise`, whatever the release's name. Helm therefore refuses a second release
in the cluster, which could fight the first over the same labels.
*/}}

{{- define "zonewise.selectorLabels" -}}
app.kubernetes.io/name: zonewise
{{- end }}

{{- define "zonewise.labels" -}}
{{ include "zonewise.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "zonewise.clusterMetadata" -}}
name: zonewise
labels:
  {{- include "zonewise.labels" . | nindent 2 }}
{{- end }}

{{- define "zonewise.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
{{ include "zonewise.clusterMetadata" . }}
{{- end }}

{{- define "zonewise.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: zonewise
    namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{/* Not empty when a switch is asked for. `false` asks for one too: the way back. */}}
{{- define "zonewise.switching" -}}
{{ if kindIs "bool" .Values.zoneIdInStandardKey }}yes{{ end }}
{{- end }}

{{- define "zonewise.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{- define "zonewise.args" -}}
- run
- --leader-elect
- {{ printf "--namespace=%s" .Release.Namespace | quote }}
- {{ printf "--listen=%s:%d" .Values.listen.address (int .Values.listen.port) | quote }}
- {{ printf "--log-format=%s" .Values.log.format | quote }}
{{- if include "zonewise.switching" . }}
{{- if .Values.selector }}
{{- fail "selector and zoneIdInStandardKey exclude each other: switching only some nodes splits each zone in two" }}
{{- end }}
- --zone-id-in-standard-key={{ .Values.zoneIdInStandardKey }}
{{- range .Values.accept }}
- {{ printf "--accept=%s" . | quote }}
{{- end }}
{{- end }}
{{- if .Values.podZoneId }}
- --publish-zone-ids
{{- end }}
{{- with .Values.selector }}
- {{ printf "--selector=%s" . | quote }}
{{- end }}
{{- if .Values.zoneMap }}
{{- if or .Values.aws.assumeRoles .Values.aws.vpcIds }}
{{- fail "zoneMap excludes aws.assumeRoles and aws.vpcIds: with a zone map, AWS is never called" }}
{{- end }}
- --zone-map=/etc/zonewise/zone-map.yaml
{{- end }}
{{- with .Values.aws.region }}
- {{ printf "--region=%s" . | quote }}
{{- end }}
{{- range .Values.aws.assumeRoles }}
- {{ printf "--assume-role=%s" . | quote }}
{{- end }}
{{- with .Values.aws.externalId }}
{{- if not $.Values.aws.assumeRoles }}
{{- fail "aws.externalId is for the roles in aws.assumeRoles, and there are none" }}
{{- end }}
- {{ printf "--external-id=%s" . | quote }}
{{- end }}
{{- range .Values.aws.vpcIds }}
- {{ printf "--vpc-id=%s" . | quote }}
{{- end }}
{{- end }}

{{- define "zonewise.env" -}}
- name: AWS_EC2_METADATA_DISABLED
  value: {{ not .Values.aws.instanceMetadata | quote }}
{{- with .Values.log.filter }}
- name: RUST_LOG
  value: {{ quote . }}
{{- end }}
{{- with .Values.env }}
{{ toYaml . }}
{{- end }}
{{- end }}
