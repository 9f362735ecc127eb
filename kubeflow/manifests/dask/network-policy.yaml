# Whoever reaches a scheduler or a worker can run code there, and so read the patients' images.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: histoline-dask
spec:
  podSelector:
    matchLabels: {app: histoline-dask}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: histoline-dask}
      ports: [{port: 8786}, {port: 8788}]
    # This namespace's pipeline steps, and any pod that is marked as a client.
    - from:
        - podSelector:
            matchLabels: {pipelines.kubeflow.org/v2_component: "true"}
        - podSelector:
            matchLabels: {app: histoline-dask-client}
      ports: [{port: 8786}]
