# docker build -t extswap:cuda .                                  V100 to H100
# docker build -t extswap:cpu --build-arg TORCH_BUILD=cpu .

FROM python:3.11.14-slim-bookworm AS dependencies
# cu126 is the last torch build with V100 kernels. Its wheels include CUDA and cuDNN.
ARG TORCH_BUILD=cu126
ARG TORCH_INDEX=https://download.pytorch.org/whl/${TORCH_BUILD}
ENV PATH=/opt/venv/bin:$PATH
WORKDIR /build
RUN python -m venv /opt/venv
COPY deploy/requirements.txt deploy/check_torch.py ./
RUN pip install --no-cache-dir --no-deps -r requirements.txt \
 && pip install --no-cache-dir --index-url "$TORCH_INDEX" torch==2.14.1 torchvision==0.29.1 \
 && python check_torch.py "$TORCH_BUILD"

FROM dependencies AS package
COPY pyproject.toml README.md LICENSE ./
COPY service service
COPY training training
RUN pip wheel --no-cache-dir --no-deps --wheel-dir wheel .

FROM python:3.11.14-slim-bookworm
# Only /tmp and /models are written to. The API and a worker both listen on port 8000.
ENV PATH=/opt/venv/bin:$PATH \
    HOME=/models \
    EXTSWAP_MODELS_DIR=/models \
    EXTSWAP_HOST=0.0.0.0 \
    EXTSWAP_WORKER_METRICS_PORT=8000 \
    NUMBA_CACHE_DIR=/tmp/numba \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY --from=dependencies /opt/venv /opt/venv
RUN --mount=from=package,source=/build/wheel,target=/wheel \
    pip install --no-cache-dir --no-deps /wheel/*.whl
RUN useradd --uid 10001 --home-dir /models --create-home extswap
USER 10001
WORKDIR /models
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=120s \
    CMD ["python", "-c", "import urllib.request as u; u.build_opener(u.ProxyHandler({})).open('http://127.0.0.1:8000/health/ready')"]
CMD ["extswap", "serve"]
