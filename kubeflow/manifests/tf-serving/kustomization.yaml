apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../volumes
  - deployment.yaml
  - service.yaml
  - scaling.yaml
configMapGenerator:
  - name: histoline-serving
    files: [models.config, batching.config, monitoring.config]
