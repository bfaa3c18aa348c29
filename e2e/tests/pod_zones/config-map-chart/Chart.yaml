# podZoneId as the chart had it while the IDs were in a ConfigMap. Upgrades start from here, so it is never edited.
apiVersion: v2
name: zonewise
version: 0.1.0
appVersion: 0.1.0
