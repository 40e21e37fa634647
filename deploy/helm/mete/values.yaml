# See docs/reference/kubernetes.md.

# Required: where you pushed mete's image, with its tag or digest.
image: ""
imagePullSecrets: []

# Required: the rule file's text, as from --set-file rules=rules.yaml.
rules: ""
# Files to put beside it, such as lookups' tables, by name.
files: {}

# The Secret that you made, with the keys token and admin-token. The default is the release's name.
secret: ""

# Keep usage in the Redis whose URL is the Secret's key redis-url.
redis: false
# The default is 2 with Redis. Without it, there can only be 1.
replicas: null

# Without Redis, a volume keeps usage when the pod is replaced.
state:
  persistent: true
  size: 1Gi
  storageClass: ""

# Serve Envoy's rate limit service, on port 8422.
envoy: false

# A Secret with tls.crt and tls.key. With it, every port speaks only TLS.
tlsSecret: ""
# Callers show a certificate from that Secret's ca.crt, in place of the token.
clientCertificates: false

drain:
  delaySeconds: 5
  timeoutSeconds: 20

# With Redis, a pod can need four times maxMemory, and 100 MiB more.
maxMemory: 64MiB
resources:
  requests: {cpu: 100m, memory: 384Mi}
  limits: {memory: 512Mi}

serviceMonitor:
  enabled: false
  labels: {}

# More flags of mete serve, and more variables as in a container's env.
args: []
env: []

podAnnotations: {}
nodeSelector: {}
tolerations: []
