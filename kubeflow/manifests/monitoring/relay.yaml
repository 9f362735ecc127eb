# TF Serving's stock image cannot log requests, and does not start with a logging_config.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: histoline-serving
spec:
  template:
    spec:
      securityContext:
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: relay
          image: histoline
          args: [relay, "127.0.0.1:8500", --host=0.0.0.0, --port=8510, --rest-port=8511, --log-requests=/logs/requests]
          ports:
            - {name: relay-grpc, containerPort: 8510}
            - {name: relay-http, containerPort: 8511}
          readinessProbe:
            httpGet: {path: /v1/models/histoline/metadata, port: relay-http}
            periodSeconds: 5
            timeoutSeconds: 3
          # Half of TF Serving's wait, so that the relay finishes its requests while that is up.
          lifecycle:
            preStop:
              exec:
                command: [sleep, "10"]
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: logs, mountPath: /logs}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: logs
          persistentVolumeClaim: {claimName: histoline-logs}
