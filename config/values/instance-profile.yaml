# The node's own role, with config/iam-policy.json attached. Pods reach instance metadata only where
# its hop limit is 2 or more; at 1, set `hostNetwork: true`.
aws:
  instanceMetadata: true
# Where only the control plane's role has the policy, as is usual with kOps and kubeadm:
# nodeSelector:
#   node-role.kubernetes.io/control-plane: ""
