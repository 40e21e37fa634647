{{- if include "mete.hasClaim" . -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "mete.metadata" . | nindent 2 }}
  annotations:
    # It may hold the only record of what customers have used.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.state.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ .Values.state.size | quote }}}
{{- end }}
