{{- define "zonewise.labels" -}}
app.kubernetes.io/name: zonewise
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}
