# EKS Pod Identity. Associate a role that has config/iam-policy.json before the pods start:
#   aws eks create-pod-identity-association --cluster-name CLUSTER \
#     --namespace zonewise --service-account zonewise --role-arn ROLE_ARN
aws:
  instanceMetadata: false
