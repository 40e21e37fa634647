{{/* The labels of every object, which also select the pods. */}}
{{- define "mete.labels" -}}
app.kubernetes.io/name: mete
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "mete.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "mete.labels" . | nindent 2 }}
{{- end }}

{{- define "mete.secret" -}}
{{ .Values.secret | default .Release.Name | quote }}
{{- end }}

{{- define "mete.replicas" -}}
{{- $replicas := .Values.replicas | default (ternary 2 1 .Values.redis) | int }}
{{- if and (gt $replicas 1) (not .Values.redis) }}
{{- fail "replicas above 1 need redis=true: without it, each pod would admit the whole of every limit" }}
{{- end }}
{{- $replicas }}
{{- end }}

{{/* Not empty if the state file has a volume that outlasts the pod. */}}
{{- define "mete.hasClaim" -}}
{{ if and .Values.state.persistent (not .Values.redis) }}true{{ end }}
{{- end }}
