# From the repository's root:
#   V=$(./run --version)
#   docker build -f kubeflow/Dockerfile -t histoline:$V .
#   docker build -f kubeflow/Dockerfile -t histoline:$V-gpu --build-arg EXTRAS=pipeline,cuda .
#   docker build -f kubeflow/Dockerfile -t histoline:$V-beam --target beam-worker .

# Debian 13, since TFX's wheels need glibc 2.39.
FROM python:3.13-slim-trixie AS build
ARG EXTRAS=pipeline
# TFDV needs pyfarmhash, which has no wheel.
RUN apt-get update && apt-get install -y --no-install-recommends g++
COPY . /source
RUN python -m venv /opt/histoline && /opt/histoline/bin/pip install --no-cache-dir \
    -c /source/requirements.lock -c /source/requirements-cuda.lock "/source[dask,mlflow,${EXTRAS}]"

FROM python:3.13-slim-trixie AS base
# LightGBM needs OpenMP.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* && useradd --uid 10001 --create-home histoline
COPY --from=build /opt/histoline /opt/histoline
# A cluster may run the image as any user, who then has no entry in /etc/passwd.
ENV HOME=/tmp USER=histoline
ENV PATH=/opt/histoline/bin:$PATH KERAS_BACKEND=tensorflow TF_USE_LEGACY_KERAS=1
# Where Kubernetes mounts the NVIDIA driver, and the one CUDA library that TensorFlow overlooks.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64:/opt/histoline/lib/python3.13/site-packages/nvidia/cusolver/lib
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
WORKDIR /home/histoline
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001

# The version must be the lock file's.
FROM base AS beam-worker
COPY --from=apache/beam_python3.13_sdk:2.79.0 /opt/apache/beam /opt/apache/beam
ENV RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1
ENTRYPOINT ["/opt/apache/beam/boot"]

FROM base
ENTRYPOINT ["histoline"]
