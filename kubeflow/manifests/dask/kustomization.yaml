apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../volumes
  - scheduler.yaml
  - workers.yaml
  - service.yaml
  - network-policy.yaml
images:
  # Give the steps' own image. A worker with any other Histoline is refused.
  - name: histoline
    newName: histoline
    newTag: VERSION
