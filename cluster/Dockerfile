# The image of every node. Build it from the repository root:
#   docker build -f cluster/Dockerfile -t lithoflow .
# It has not been built yet. torch's wheels include CUDA, so a GPU host needs only the driver.
ARG PYTHON=3.14
FROM python:${PYTHON}-slim

# `ray up` copies files with rsync and calls sudo, and KubeRay probes a node with wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openssh-client rsync sudo wget \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md LICENSE /opt/lithoflow/
COPY platform /opt/lithoflow/platform
COPY jobs /opt/lithoflow/jobs
COPY serving /opt/lithoflow/serving
RUN pip install --no-cache-dir --constraint /opt/lithoflow/constraints.txt '/opt/lithoflow[cuda,cluster]'

ENV LITHOFLOW_HOME=/var/lib/lithoflow \
    RAY_AUTH_MODE=token \
    RAY_preload_python_modules=lithoflow.runtime.gc_tuning \
    RAY_USAGE_STATS_ENABLED=0 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
