apiVersion: v1
kind: Service
metadata:
  name: dask-scheduler
spec:
  selector: {app: histoline-dask, role: scheduler}
  ports:
    - {name: tcp-dask, port: 8786, targetPort: tcp-dask}
