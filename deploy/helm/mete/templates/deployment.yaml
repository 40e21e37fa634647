{{- $secret := include "mete.secret" . }}
{{- $scheme := ternary "HTTP" "HTTPS" (empty .Values.tlsSecret) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "mete.metadata" . | nindent 2 }}
spec:
  replicas: {{ include "mete.replicas" . }}
  strategy:
    {{- if .Values.redis }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- else }}
    # Two pods at once would each admit the whole of every limit.
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "mete.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "mete.labels" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      automountServiceAccountToken: false
      # A Service named mete would add variables that begin with METE_.
      enableServiceLinks: false
      # The last 5 s are for saving the state.
      terminationGracePeriodSeconds: {{ add .Values.drain.delaySeconds .Values.drain.timeoutSeconds 5 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "mete.labels" . | nindent 14 }}
      containers:
        - name: mete
          image: {{ required "image is required: add --set image=REGISTRY/mete:TAG" .Values.image | quote }}
          args: {{ prepend .Values.args "serve" | toJson }}
          env:
            - {name: METE_LISTEN, value: ":8420"}
            - {name: METE_ADMIN_LISTEN, value: ":8421"}
            {{- if .Values.envoy }}
            - {name: METE_ENVOY_LISTEN, value: ":8422"}
            {{- end }}
            - {name: METE_RULES, value: /etc/mete/rules.yaml}
            - {name: METE_STATE_FILE, value: /var/lib/mete/mete.state}
            - {name: METE_MAX_MEMORY, value: {{ .Values.maxMemory | quote }}}
            - {name: METE_DRAIN_DELAY, value: {{ int .Values.drain.delaySeconds }}s}
            - {name: METE_DRAIN_TIMEOUT, value: {{ int .Values.drain.timeoutSeconds }}s}
            {{- if .Values.clientCertificates }}
            {{- $_ := required "clientCertificates needs tlsSecret" .Values.tlsSecret }}
            - {name: METE_TLS_CLIENT_CA, value: /etc/mete-tls/ca.crt}
            {{- else }}
            - name: METE_TOKEN
              valueFrom: {secretKeyRef: {name: {{ $secret }}, key: token}}
            {{- end }}
            - name: METE_ADMIN_TOKEN
              valueFrom: {secretKeyRef: {name: {{ $secret }}, key: admin-token}}
            {{- if .Values.redis }}
            - name: METE_STORE
              valueFrom: {secretKeyRef: {name: {{ $secret }}, key: redis-url}}
            - {name: METE_NODES, value: {{ include "mete.replicas" . | quote }}}
            {{- end }}
            {{- if .Values.tlsSecret }}
            - {name: METE_TLS_CERT, value: /etc/mete-tls/tls.crt}
            - {name: METE_TLS_KEY, value: /etc/mete-tls/tls.key}
            {{- end }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: api, containerPort: 8420}
            - {name: admin, containerPort: 8421}
            {{- if .Values.envoy }}
            - {name: envoy, containerPort: 8422}
            {{- end }}
          # A large state file takes time to restore.
          startupProbe:
            httpGet: {path: /healthz, port: admin, scheme: {{ $scheme }}}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: admin, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: admin, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 3
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # Whole folders, since a subPath never updates.
          volumeMounts:
            - {name: rules, mountPath: /etc/mete, readOnly: true}
            - {name: state, mountPath: /var/lib/mete}
            {{- if .Values.tlsSecret }}
            - {name: tls, mountPath: /etc/mete-tls, readOnly: true}
            {{- end }}
      volumes:
        - name: rules
          configMap: {name: {{ .Release.Name | quote }}}
        - name: state
          {{- if include "mete.hasClaim" . }}
          persistentVolumeClaim: {claimName: {{ .Release.Name | quote }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        {{- if .Values.tlsSecret }}
        - name: tls
          secret: {secretName: {{ .Values.tlsSecret | quote }}}
        {{- end }}
