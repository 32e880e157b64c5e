# An image for Ray's head and workers. From the repository's root:
#
#     docker build -f deploy/Dockerfile -t marlin:latest .

FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv && python3 -m venv /tools
COPY . /marlin
RUN /tools/bin/pip wheel --no-deps --wheel-dir /wheels /marlin

FROM python:3.11-slim-bookworm
# KubeRay probes a pod's health with wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*
RUN --mount=from=build,source=/wheels,target=/wheels pip install --no-cache-dir /wheels/*.whl 'ray[default]==2.61.0'
COPY examples /examples
RUN useradd --create-home --uid 1000 ray
USER 1000
WORKDIR /home/ray
