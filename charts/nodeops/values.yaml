# docs/reference/chart.md describes every value.

image:
  # Where you pushed it with make image-push.
  repository: localhost/nodeops
  # The default is the chart's appVersion. TAG@sha256:DIGEST pins it.
  tag: ""
  pullPolicy: ""
  pullSecrets: [] # [{name: registry}]

crds:
  # The CRDs are upgraded with the release, and kept when it is uninstalled.
  install: true

# Runs nodeops in another namespace than the release's.
namespaceOverride: ""
# Creates that namespace, with the Pod Security label that upgrade Jobs need.
createNamespace: false

# Added to every object, and to the pods of the controller and the reboot reporter.
commonLabels: {}

# The shipped PodTemplates. Each runs as root on a node, so read it first in config/templates/.
templates:
  reboot: false
  apt-upgrade: false
  dnf-upgrade: false
  kubeadm-upgrade: false
  k3s-rke2-upgrade: false
  # Installs, with any of them, the ResourceQuota that GKE needs for their priority class.
  priority-quota: true
  # Replaces their busybox image. It must have nsenter.
  image: ""
  # Variables to add to each of them, or to replace. See docs/reference/upgrade.md.
  env: [] # [{name: RELEASEVER, value: "2023.6.20241031"}]

# Labels a node nodeops.dev/reboot-required=true while the node has the file.
rebootReporter:
  enabled: false
  file: /var/run/reboot-required
  # It runs on every Linux node that has these labels.
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  resources: {}
  # For RHEL and Amazon Linux: a privileged DaemonSet that creates the file when "needs-restarting -r" asks for a reboot.
  needsRestarting:
    enabled: false
    # Narrows the reporter's nodes to those that need it.
    nodeSelector: {}

# NodeOperationPolicies and NodeOperationGates, by name.
policies: {} # {NAME: {spec: {...}, labels: {}, annotations: {}, enabled: true}}
gates: {}

# See docs/reference/ready-made-gates.md. Each also takes a spec, which is merged into the gate's.
readyMadeGates:
  cloudnative-pg: {enabled: false}
  eck: {enabled: false}
  longhorn: {enabled: false}
  rook-ceph: {enabled: false}
  strimzi: {enabled: false}
  zalando-postgres: {enabled: false}

# More objects for the release. Each is rendered as a Helm template.
extraObjects: []

# What adds and removes machines. Each node goes to the first provider that owns it. karpenter also installs its role.
providers: [] # [karpenter, aws]

# The controller's flags, and what they need.
args: [] # [--max-unavailable=3]
env: []
envFrom: []
volumes: []
volumeMounts: []

# The Prometheus that checks query. You create each Secret, in the controller's namespace.
prometheus:
  url: ""
  caSecret: {} # {name: prometheus, key: ca.crt}
  # A bearer token, or basic auth.
  tokenSecret: {}
  usernameSecret: {}
  passwordSecret: {}
  # The tenant ID for Mimir, Cortex or Thanos. The default header is X-Scope-OrgID.
  tenantSecret: {}
  tenantHeader: ""

# See docs/reference/notifications.md. You create each Secret, in the controller's namespace.
notifications:
  clusterName: ""
  slack:
    channel: ""
    tokenSecret: {} # {name: slack, key: token}
  webhook:
    # One of url and urlSecret.
    url: ""
    urlSecret: {}
    tokenSecret: {}
    caSecret: {}

serviceAccount:
  create: true
  name: nodeops
  annotations: {} # {eks.amazonaws.com/role-arn: ...}

replicas: 2
podLabels: {}
podAnnotations: {}
resources:
  requests: {cpu: 100m, memory: 192Mi}
# Merged into defaults that meet the Pod Security level "restricted".
podSecurityContext: {}
securityContext: {}

# By default the chart creates the PriorityClass "nodeops".
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations:
- {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
# By default the replicas prefer different nodes and zones.
affinity: {}
# A constraint without a labelSelector selects the controller's pods.
topologySpreadConstraints: []

networkPolicy:
  enabled: false
  # Who may reach the metrics port. By default anyone may.
  metricsFrom: []
  # With no rules, egress is not limited. Rules must allow DNS and the API server.
  egress: []

# Needs the Prometheus Operator.
serviceMonitor:
  enabled: false
  namespace: ""
  # Give the labels that your Prometheus selects.
  labels: {}
  annotations: {}
  # By default Prometheus sends its own token, from bearerTokenFile. Where that is
  # forbidden, as on OpenShift, let the chart create a token, or name a Secret with one.
  createToken: false
  tokenSecret: {} # {name: scrape, key: token}
  # By default the controller's self-signed certificate is not verified.
  tlsConfig: {}
  interval: ""
  scrapeTimeout: ""
  relabelings: []
  metricRelabelings: []

# Needs the Prometheus Operator.
prometheusRule:
  enabled: false
  namespace: ""
  # Give the labels that your Prometheus selects.
  labels: {}
  annotations: {}
  # Added to every alert.
  alertLabels: {}
  # Where your copy of docs/runbook/ is.
  runbookBaseURL: ""
  # The names of alerts to leave out.
  disabled: []

# A ConfigMap for Grafana's sidecar, with the label grafana_dashboard: "1".
dashboard:
  enabled: false
  namespace: ""
  labels: {}
  annotations: {} # {grafana_folder: Nodes}
