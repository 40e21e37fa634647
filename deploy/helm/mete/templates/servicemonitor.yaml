{{- if .Values.serviceMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "mete.metadata" . | nindent 2 }}
    {{- range $name, $value := .Values.serviceMonitor.labels }}
    {{ $name | quote }}: {{ $value | quote }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "mete.labels" . | nindent 6 }}
  endpoints:
    - port: admin
      path: /metrics
      authorization:
        credentials: {name: {{ include "mete.secret" . }}, key: admin-token}
      {{- if .Values.tlsSecret }}
      scheme: https
      tlsConfig:
        serverName: {{ .Release.Name }}.{{ .Release.Namespace }}.svc
        ca: {secret: {name: {{ .Values.tlsSecret | quote }}, key: ca.crt}}
      {{- end }}
{{- end }}
