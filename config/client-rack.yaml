# A Kafka consumer that reads from the replica in its own zone. It needs the chart's podZoneId.
apiVersion: v1
kind: Pod
metadata:
  name: consumer
spec:
  containers:
    - name: consumer
      image: registry.example/kafka-tools
      env:
        - name: ZONE_ID
          valueFrom:
            fieldRef:
              fieldPath: metadata.annotations['topology.k8s.aws/zone-id']
      command: [kafka-console-consumer.sh]
      args: [--bootstrap-server, "kafka:9092", --topic, orders, --consumer-property, client.rack=$(ZONE_ID)]
