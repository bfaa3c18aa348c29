# An example only: names map to other IDs in your account. To make your own:
#   aws ec2 describe-availability-zones --all-availability-zones --output json > zone-map.json
us-east-1a: use1-az6
us-east-1b: use1-az1
us-east-1c: use1-az2
us-east-1d: use1-az4
us-east-1-bos-1a: use1-bos1-az1
