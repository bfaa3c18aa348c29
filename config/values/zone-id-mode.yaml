# Zone IDs in topology.kubernetes.io/zone. Most clusters should not do this: run `zonewise plan` and
# read the migration guide first. Use together with one of the files for AWS access.
zoneIdInStandardKey: true
