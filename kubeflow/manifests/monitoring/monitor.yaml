apiVersion: apps/v1
kind: Deployment
metadata:
  name: histoline-monitor
spec:
  replicas: 1
  selector:
    matchLabels: {app: histoline-monitor}
  template:
    metadata:
      labels: {app: histoline-monitor}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8700"
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: monitor
          image: histoline
          # It stops, and is started again, until there is a model and a relay has made the folder.
          args: [monitor, /logs/requests, --model=/models/histoline, --host=0.0.0.0, --port=8700, --allow-host=histoline-monitor]
          env:
            - {name: MPLCONFIGDIR, value: /tmp}
          ports:
            - {name: http, containerPort: 8700}
          # It answers once it has read the logs that are there.
          readinessProbe:
            httpGet: {path: /metrics, port: http}
            timeoutSeconds: 3
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: logs, mountPath: /logs, readOnly: true}
            - {name: models, mountPath: /models, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: logs
          persistentVolumeClaim: {claimName: histoline-logs, readOnly: true}
        - name: models
          persistentVolumeClaim: {claimName: histoline-models, readOnly: true}
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: histoline-monitor
spec:
  selector: {app: histoline-monitor}
  ports:
    - {name: http, port: 8700, targetPort: http}
