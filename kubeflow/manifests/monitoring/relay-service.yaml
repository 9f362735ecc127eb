# Clients keep their address, and reach the relay.
apiVersion: v1
kind: Service
metadata:
  name: histoline-serving
  # The relay's metrics. The pods' own annotations are for TF Serving's.
  annotations:
    prometheus.io/scrape: "true"
    prometheus.io/port: "8511"
    prometheus.io/path: /monitoring/prometheus/metrics
spec:
  ports:
    - {port: 8500, targetPort: relay-grpc}
    - {port: 8501, targetPort: relay-http}
