apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: histoline
spec:
  predictor:
    annotations:
      # It is ready only once there is a model. Knative would give up for good after 600 s.
      serving.knative.dev/progress-deadline: 168h
    minReplicas: 1
    maxReplicas: 8
    model:
      modelFormat: {name: tensorflow}
      # KServe's default, 2.6.2, is far older than the TensorFlow that exports the model.
      runtimeVersion: 2.20.0
      storageUri: pvc://histoline-models/histoline
      env:
        # Without it, a CPU that lacks AVX-512 gets slower kernels.
        - {name: TF_ENABLE_ONEDNN_OPTS, value: "1"}
        # On a GPU, it keeps the float32 in which the model was evaluated.
        - {name: NVIDIA_TF32_OVERRIDE, value: "0"}
      # Knative routes to one port. Without this one, it is REST's.
      ports:
        - {name: h2c, containerPort: 9000, protocol: TCP}
      resources:
        requests: {cpu: "2", memory: 4Gi}
        limits: {cpu: "4", memory: 8Gi}
