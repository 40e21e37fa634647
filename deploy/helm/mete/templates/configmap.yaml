apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "mete.metadata" . | nindent 2 }}
data:
  rules.yaml: {{ required "rules is required: add --set-file rules=rules.yaml" .Values.rules | toJson }}
  {{- range $name, $text := .Values.files }}
  {{ $name | quote }}: {{ $text | toJson }}
  {{- end }}
