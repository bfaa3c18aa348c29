# EKS Pod Identity. Associate a role that has config/iam-policy.json before the pods start:
#   aws eks create-pod-identity-association --cluster-name CLUSTER \
#     --namespace zonewise --service-account zonewise --role-arn ROLE_ARN
# That role trusts pods.eks.amazonaws.com for sts:AssumeRole and sts:TagSession. With aws.assumeRoles,
# it needs both actions on those roles, and their trust policies must allow both.
aws:
  instanceMetadata: false
