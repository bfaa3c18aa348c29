# Nodes of further AWS accounts. Each role has config/iam-policy.json and trusts the controller's own
# role, which needs sts:AssumeRole on it. Under EKS Pod Identity, both sides must also allow
# sts:TagSession. Use together with one of the files for AWS access.
aws:
  assumeRoles:
    - arn:aws:iam::444455556666:role/zonewise
  # externalId: the-value-in-the-roles-trust-policies
