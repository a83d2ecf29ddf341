# Overrides for docker-compose.yml on a host without a GPU.
services:
  worker:
    image: extswap:cpu-worker # a separate tag, because two builds of one tag would race
    build: { args: { TORCH_BUILD: cpu } }
    deploy: !reset {}
