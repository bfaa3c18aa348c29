apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "zonewise.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      # The Lease keeps a second writer out, and a full cluster may have no room for a third pod.
      maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "zonewise.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "zonewise.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- $annotations := deepCopy .Values.podAnnotations }}
      {{- with .Values.zoneMap }}
      {{- $_ := set $annotations "checksum/zone-map" (sha256sum .) }}
      {{- end }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: zonewise
      priorityClassName: {{ .Values.priorityClassName | quote }}
      dnsPolicy: {{ .Values.dnsPolicy }}
      hostNetwork: {{ .Values.hostNetwork }}
      # A Service named zonewise would inject ZONEWISE_* variables, which are the controller's flags.
      enableServiceLinks: false
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- with get $.Values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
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
                    {{- include "zonewise.selectorLabels" . | nindent 20 }}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "zonewise.selectorLabels" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: zonewise
          image: {{ include "zonewise.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            {{- include "zonewise.args" . | nindent 12 }}
          env:
            {{- include "zonewise.env" . | nindent 12 }}
          ports:
            - name: metrics
              containerPort: {{ .Values.listen.port }}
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
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
      {{- if .Values.zoneMap }}
          volumeMounts:
            - name: zone-map
              mountPath: /etc/zonewise
              readOnly: true
      volumes:
        - name: zone-map
          configMap:
            name: zonewise-zone-map
      {{- end }}
