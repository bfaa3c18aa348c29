image:
  # No image is published: build and push your own, as docs/operations.md shows.
  repository: registry.example/zonewise
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:...; wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# What topology.kubernetes.io/zone holds.
#   null   whatever it holds now; the controller gets no rights on pods or volumes
#   true   switch to zone IDs, once nothing blocks it; run `zonewise plan` first
#   false  switch back to zone names, guarded in the same way
zoneIdInStandardKey: null
# Rules whose blockers no longer hold the switch.
accept: []
# API groups whose custom resources the switch may list, to search them for zone selectors.
# It holds until it can read them all. `zonewise plan` prints this value.
customResourceGroups: []

# Give each pod its node's zone ID, as the annotation topology.k8s.aws/zone-id, before it starts.
# It needs MutatingAdmissionPolicy: see docs/zone-ids.md.
podZoneId: false
# The namespaces whose pods get it, as a label selector. Empty means all.
podZoneIdNamespaceSelector: {}
# Set this for one upgrade if the ConfigMap zonewise-zone-ids exists and the chart is rendered with
# `helm template`, as Argo CD does. `helm upgrade` finds that out by itself.
podZoneIdUpgradeFromConfigMap: false

# A label selector: manage only these nodes. Not with zoneIdInStandardKey.
selector: ""

# The text of a zone map. With it, the controller never calls AWS.
zoneMap: ""

aws:
  # Empty means the SDK's environment, then the nodes' region label, then instance metadata.
  region: ""
  # false keeps the SDK from falling back to the node's own role.
  instanceMetadata: true
  # Role ARNs of further accounts that own nodes of this cluster.
  assumeRoles: []
  # The external ID that those roles' trust policies ask for, if any.
  externalId: ""
  # VPCs in which to find, by address, nodes that have no instance ID.
  vpcIds: []

log:
  format: json
  # A RUST_LOG filter, such as zonewise=debug.
  filter: ""

# Further variables for the container, such as HTTPS_PROXY.
env: []

serviceAccount:
  annotations: {}

admissionPolicy:
  # Without it, the right to patch nodes also covers their taints and every other label.
  enabled: true

# For the Prometheus Operator.
podMonitor:
  enabled: false
  labels: {}

replicas: 2
# The requests cover labelling 5,000 nodes.
# No CPU limit: throttling would stretch the moment in which a switch leaves zones mixed.
resources:
  requests:
    cpu: 10m
    memory: 48Mi
  limits:
    memory: 128Mi
priorityClassName: system-cluster-critical
podAnnotations: {}
podLabels: {}
nodeSelector:
  kubernetes.io/os: linux
# A new cluster may have no other nodes than these.
tolerations:
  - key: node.cloudprovider.kubernetes.io/uninitialized
    operator: Exists
    effect: NoSchedule
  - key: node-role.kubernetes.io/control-plane
    operator: Exists
    effect: NoSchedule
  - key: CriticalAddonsOnly
    operator: Exists

# Health and metrics. [::] serves IPv4 too; use 0.0.0.0 where the kernel has IPv6 turned off.
listen:
  address: "[::]"
  port: 8080
# The node's resolver, as cluster DNS may not run yet and only AWS names are looked up.
dnsPolicy: Default
# Reaches instance metadata at a hop limit of 1, but needs the `privileged` Pod Security profile.
hostNetwork: false

# For `helm template`. With `helm install`, pass --create-namespace.
createNamespace: false
