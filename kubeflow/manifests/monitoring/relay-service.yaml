# Clients keep their address, and reach the relay.
apiVersion: v1
kind: Service
metadata:
  name: histoline-serving
spec:
  ports:
    - {port: 8500, targetPort: relay-grpc}
    - {port: 8501, targetPort: relay-http}
