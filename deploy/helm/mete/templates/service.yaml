{{- $isPlain := empty .Values.tlsSecret -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "mete.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "mete.labels" . | nindent 4 }}
  ports:
    - {name: api, port: 8420, targetPort: api, appProtocol: {{ ternary "http" "https" $isPlain }}}
    - {name: admin, port: 8421, targetPort: admin, appProtocol: {{ ternary "http" "https" $isPlain }}}
    {{- if .Values.envoy }}
    - {name: envoy, port: 8422, targetPort: envoy, appProtocol: {{ ternary "grpc" "https" $isPlain }}}
    {{- end }}
