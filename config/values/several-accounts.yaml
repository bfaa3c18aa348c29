# Nodes of further AWS accounts. Each role has config/iam-policy.json and trusts the controller's own
# role, which needs sts:AssumeRole on it. Use together with one of the files for AWS access.
aws:
  assumeRoles:
    - arn:aws:iam::444455556666:role/zonewise
