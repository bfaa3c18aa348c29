# Zone IDs in topology.kubernetes.io/zone. Most clusters should not do this: run `zonewise plan` and
# read docs/migration.md first. Use together with one of the files for AWS access.
zoneIdInStandardKey: true
