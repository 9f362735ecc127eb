apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: histoline-serving
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: histoline-serving}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: histoline-serving
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: histoline-serving}
