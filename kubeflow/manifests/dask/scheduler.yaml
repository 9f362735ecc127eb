apiVersion: apps/v1
kind: Deployment
metadata:
  name: dask-scheduler
spec:
  replicas: 1
  # Two at once would each get some of the workers.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: histoline-dask, role: scheduler}
  template:
    metadata:
      labels: {app: histoline-dask, role: scheduler, sidecar.istio.io/inject: "false"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: scheduler
          image: histoline
          command: [dask, scheduler]
          args: [--port=8786, --no-dashboard, "--dashboard-address=:8787"]
          ports:
            - {name: tcp-dask, containerPort: 8786}
            - {name: http, containerPort: 8787}
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {}
