# Twice the relays' limit, which each relay can pass by a sixteenth.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: histoline-logs
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 2Gi
