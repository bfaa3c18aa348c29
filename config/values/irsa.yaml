# IAM roles for service accounts. The role has config/iam-policy.json, and trusts the subject
# system:serviceaccount:zonewise:zonewise of the cluster's OIDC provider.
serviceAccount:
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/zonewise
aws:
  instanceMetadata: false
