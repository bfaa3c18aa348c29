# No AWS calls and no IAM role. The map is trusted, so every node must belong to its account.
# Replace it with your own, here or with `--set-file zoneMap=zone-map.json` (see config/zone-map.yaml).
zoneMap: |
  us-east-1a: use1-az6
  us-east-1b: use1-az1
  us-east-1c: use1-az2
aws:
  instanceMetadata: false
