# Makes the folder that the servers watch, and fails if the image's user cannot write the volumes.
# Many ReadWriteMany drivers ignore fsGroup: then give the volumes to 10001 on the storage itself.
apiVersion: batch/v1
kind: Job
metadata:
  name: histoline-prepare
spec:
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      labels:
        sidecar.istio.io/inject: "false"
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
        fsGroup: 10001
      containers:
        - name: prepare
          image: busybox:1.37
          command: [mkdir, -p, /models/histoline, /workspace/runs]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: models, mountPath: /models}
            - {name: workspace, mountPath: /workspace}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: histoline-models}
        - name: workspace
          persistentVolumeClaim: {claimName: histoline-workspace}
