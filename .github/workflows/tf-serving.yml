# Runs the conformance suite against the official image, with the shipped configs.
name: TF Serving
on: [push, pull_request]
permissions:
  contents: read
jobs:
  conformance:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: ./run setup
      - name: Export two versions of EfficientNet-B0
        run: .venv/bin/python tests/conformance_model.py "$RUNNER_TEMP/models" b0
      - name: Start TF Serving
        run: |
          docker run -d --name serving -p 127.0.0.1:8500:8500 -p 127.0.0.1:8501:8501 \
            -v "$RUNNER_TEMP/models:/models:ro" -v "$PWD/kubeflow/manifests/tf-serving:/config:ro" \
            --entrypoint tensorflow_model_server tensorflow/serving:2.20.0 \
            --port=8500 --rest_api_port=8501 --model_config_file=/models/models.config \
            --allow_version_labels_for_unavailable_models=true \
            --enable_batching=true --batching_parameters_file=/config/batching.config \
            --monitoring_config_file=/config/monitoring.config --enable_grpc_healthcheck_service=true
          curl --silent --fail --retry 60 --retry-delay 5 --retry-all-errors --output /dev/null \
            http://127.0.0.1:8501/v1/models/histoline/metadata
      - run: ./run test tests/e2e/test_conformance.py --grpc 127.0.0.1:8500 --rest 127.0.0.1:8501
      - if: always()
        run: docker logs serving
