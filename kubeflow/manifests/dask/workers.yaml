apiVersion: apps/v1
kind: Deployment
metadata:
  name: dask-worker
spec:
  replicas: 2
  # A run refuses a mix of two releases.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: histoline-dask, role: worker}
  template:
    metadata:
      labels: {app: histoline-dask, role: worker, sidecar.istio.io/inject: "false"}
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
        - name: worker
          image: histoline
          command: [dask, worker]
          args:
            - tcp://dask-scheduler:8786
            - --worker-port=8788
            # One shard at a time keeps every core busy.
            - --nthreads=1
            # Dask would pause a worker for a network's memory, which it cannot free.
            - --memory-limit=0
            # Kubernetes restarts it.
            - --no-nanny
            - --no-dashboard
            - --local-directory=/tmp
          env:
            # Histoline would otherwise size its threads by the node's cores.
            - name: PYTHON_CPU_COUNT
              valueFrom:
                resourceFieldRef: {resource: requests.cpu}
          ports:
            - {name: tcp-dask, containerPort: 8788}
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # Where the steps have them.
          volumeMounts:
            - {name: data, mountPath: /data, readOnly: true}
            - {name: workspace, mountPath: /workspace}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: histoline-data, readOnly: true}
        - name: workspace
          persistentVolumeClaim: {claimName: histoline-workspace}
        - name: tmp
          emptyDir: {}
