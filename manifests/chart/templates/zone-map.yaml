{{- with .Values.zoneMap }}
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: {{ $.Release.Namespace | quote }}
  name: zonewise-zone-map
  labels:
    {{- include "zonewise.labels" $ | nindent 4 }}
data:
  zone-map.yaml: {{ toJson . }}
{{- end }}
