apiVersion: v1
kind: Service
metadata:
  name: histoline-serving
spec:
  selector: {app: histoline-serving}
  ports:
    - {name: grpc, port: 8500, targetPort: grpc, appProtocol: grpc}
    - {name: http, port: 8501, targetPort: http}
