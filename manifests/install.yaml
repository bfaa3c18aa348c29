---
# Source: zonewise/templates/namespace.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: "zonewise"
  labels:
    app.kubernetes.io/name: zonewise
    app.kubernetes.io/version: "0.1.0"
    pod-security.kubernetes.io/enforce: restricted

---
# Source: zonewise/templates/disruption-budget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  namespace: "zonewise"
  name: zonewise
  labels:
    app.kubernetes.io/name: zonewise
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  # A broken controller must never hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: zonewise

---
# Source: zonewise/templates/serviceaccount.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "zonewise"
  name: zonewise
  labels:
    app.kubernetes.io/name: zonewise
    app.kubernetes.io/version: "0.1.0"

---
# Source: zonewise/templates/clusterrole.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: zonewise
  labels:
    app.kubernetes.io/name: zonewise
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
---
# Source: zonewise/templates/clusterrole.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: zonewise
  labels:
    app.kubernetes.io/name: zonewise
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: zonewise
subjects:
  - kind: ServiceAccount
    name: zonewise
    namespace: "zonewise"

---
# Source: zonewise/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: "zonewise"
  name: zonewise
  labels:
    app.kubernetes.io/name: zonewise
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # `create` can go by name because the controller creates both by server-side apply.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [zonewise]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [zonewise]
    verbs: [get, watch, create, patch]
---
# Source: zonewise/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: "default"
  name: zonewise
  labels:
    app.kubernetes.io/name: zonewise
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
# Source: zonewise/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: "zonewise"
  name: zonewise
  labels:
    app.kubernetes.io/name: zonewise
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: zonewise
subjects:
  - kind: ServiceAccount
    name: zonewise
    namespace: "zonewise"
---
# Source: zonewise/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: "default"
  name: zonewise
  labels:
    app.kubernetes.io/name: zonewise
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: zonewise
subjects:
  - kind: ServiceAccount
    name: zonewise
    namespace: "zonewise"

---
# Source: zonewise/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: "zonewise"
  name: zonewise
  labels:
    app.kubernetes.io/name: zonewise
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      # The Lease keeps a second writer out, and a full cluster may have no room for a third pod.
      maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: zonewise
  template:
    metadata:
      labels:
        app.kubernetes.io/name: zonewise
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: zonewise
      priorityClassName: "system-cluster-critical"
      dnsPolicy: Default
      hostNetwork: false
      # A Service named zonewise would inject ZONEWISE_* variables, which are the controller's flags.
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - effect: NoSchedule
          key: node.cloudprovider.kubernetes.io/uninitialized
          operator: Exists
        - effect: NoSchedule
          key: node-role.kubernetes.io/control-plane
          operator: Exists
        - key: CriticalAddonsOnly
          operator: Exists
      # Both only preferred: the pods must start before any node has a zone label. Nodes are kept
      # apart by anti-affinity, as spread scoring passes over a node that lacks one of its keys.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: zonewise
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: zonewise
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: zonewise
          image: "registry.example/zonewise:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --leader-elect
            - "--namespace=zonewise"
            - "--listen=[::]:8080"
            - "--log-format=json"
          env:
            - name: AWS_EC2_METADATA_DISABLED
              value: "false"
          ports:
            - name: metrics
              containerPort: 8080
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 10m
              memory: 48Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError

---
# Source: zonewise/templates/admission-policy.yaml
# RBAC cannot limit a patch to some fields, and whoever may patch a node's labels and taints can
# draw any pod, with its secrets, to a node of their choice.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: zonewise
  labels:
    app.kubernetes.io/name: zonewise
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [nodes, services]
  matchConditions:
    - name: only-zonewise
      expression: "request.userInfo.username == \"system:serviceaccount:zonewise:zonewise\""
  variables:
    - name: ourLabels
      expression: >-
        request.resource.resource == 'nodes' ? [
          'topology.kubernetes.io/zone',
          'topology.kubernetes.io/region',
          'topology.k8s.aws/zone-id',
          'failure-domain.beta.kubernetes.io/zone'
        ] : []
    - name: ourAnnotations
      expression: "request.resource.resource == 'services' ? ['zonewise/zones-refreshed-at'] : []"
  # The API server itself ignores a change of status here, and refuses one of name or uid.
  validations:
    - message: zonewise may set only its own annotations
      reason: Forbidden
      expression: >-
        object.metadata.?annotations.orValue({}).all(key, key in variables.ourAnnotations ||
          object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key])
    - message: zonewise may not remove annotations
      reason: Forbidden
      expression: >-
        oldObject.metadata.?annotations.orValue({}).all(key, object.metadata.?annotations[?key].hasValue())
    - message: zonewise may set only its own labels
      reason: Forbidden
      expression: >-
        object.metadata.?labels.orValue({}).all(key, key in variables.ourLabels ||
          object.metadata.?labels[?key] == oldObject.metadata.?labels[?key])
    - message: zonewise may not remove labels
      reason: Forbidden
      expression: >-
        oldObject.metadata.?labels.orValue({}).all(key, object.metadata.?labels[?key].hasValue())
    - message: zonewise may not change spec
      reason: Forbidden
      expression: object.?spec == oldObject.?spec
    - message: zonewise may not change metadata.finalizers
      reason: Forbidden
      expression: object.?metadata.?finalizers == oldObject.?metadata.?finalizers
    - message: zonewise may not change metadata.ownerReferences
      reason: Forbidden
      expression: object.?metadata.?ownerReferences == oldObject.?metadata.?ownerReferences
    - message: zonewise may not change metadata.generateName
      reason: Forbidden
      expression: object.?metadata.?generateName == oldObject.?metadata.?generateName
---
# Source: zonewise/templates/admission-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: zonewise
  labels:
    app.kubernetes.io/name: zonewise
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: zonewise
  validationActions: [Deny]
