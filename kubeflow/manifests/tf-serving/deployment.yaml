apiVersion: apps/v1
kind: Deployment
metadata:
  name: histoline-serving
spec:
  selector:
    matchLabels: {app: histoline-serving}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  template:
    metadata:
      labels: {app: histoline-serving}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8501"
        prometheus.io/path: /monitoring/prometheus/metrics
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: tf-serving
          image: tensorflow/serving:2.20.0
          command: [tensorflow_model_server]
          args:
            - --port=8500
            - --rest_api_port=8501
            - --model_config_file=/config/models.config
            - --allow_version_labels_for_unavailable_models=true
            - --enable_batching=true
            - --batching_parameters_file=/config/batching.config
            - --monitoring_config_file=/config/monitoring.config
            - --enable_grpc_healthcheck_service=true
            # A gRPC connection stays on one pod. Renewing it lets new replicas share the load.
            - --grpc_channel_arguments=grpc.max_connection_age_ms=60000
          env:
            # Without it, a CPU that lacks AVX-512 gets slower kernels.
            - {name: TF_ENABLE_ONEDNN_OPTS, value: "1"}
            # On a GPU, it keeps the float32 in which the model was evaluated.
            - {name: NVIDIA_TF32_OVERRIDE, value: "0"}
          ports:
            - {name: grpc, containerPort: 8500}
            - {name: http, containerPort: 8501}
          # The status route answers 200 with no version loaded. This one needs a model.
          readinessProbe:
            httpGet: {path: /v1/models/histoline/metadata, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          # It opens its ports only once there is a model, which may be a day away.
          startupProbe:
            tcpSocket: {port: grpc}
            periodSeconds: 5
            failureThreshold: 17280
          livenessProbe:
            tcpSocket: {port: grpc}
          # It exits at once on SIGTERM, so it must first be left until its requests are done.
          lifecycle:
            preStop:
              exec:
                command: [sleep, "20"]
          # Two versions are in memory during a push or a rollback.
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: config, mountPath: /config, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: histoline-models, readOnly: true}
        - name: config
          configMap: {name: histoline-serving}
        - name: tmp
          emptyDir: {}
