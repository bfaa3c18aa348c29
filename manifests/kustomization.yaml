# For another namespace, render the chart: the admission policy names the service account in a CEL
# expression, which kustomize cannot rewrite.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - install.yaml
