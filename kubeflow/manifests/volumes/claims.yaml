# The models have a claim of their own, so that the servers never mount an image of a patient.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: histoline-data
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 100Gi
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: histoline-workspace
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 300Gi
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: histoline-models
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 10Gi
