# For Ray's nodes and for the tracking server. From the repository's root:
#   docker build -f cluster/Dockerfile -t raysgl:0.1.0 .
# torch's wheels carry CUDA 13, so a GPU host needs only NVIDIA's container toolkit, and a driver of version 580 or later.
FROM python:3.11-slim

# KubeRay's health probes use wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*
WORKDIR /opt/raysgl
COPY pyproject.toml README.md LICENSE ./
COPY raysgl raysgl
COPY jobs jobs
RUN pip install --no-cache-dir ".[s3,server]" "ray==2.61.0" \
    && useradd --create-home --uid 1000 ray \
    && install -d -o ray /artifacts

USER ray
WORKDIR /home/ray
ENV RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 MLFLOW_DISABLE_TELEMETRY=true
# GKE mounts the driver here, and tells the container nothing of it.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=$PATH:/usr/local/nvidia/bin
CMD ["raysgl", "--help"]
