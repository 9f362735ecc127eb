# TF Serving with a relay that logs its answers, and the monitor. Apply it in place of tf-serving.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../tf-serving
  - claim.yaml
  - monitor.yaml
patches:
  - path: relay.yaml
  - path: relay-service.yaml
images:
  # Give your image. Its tag is from `histoline --version`.
  - {name: histoline, newName: histoline, newTag: VERSION}
