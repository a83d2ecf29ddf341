# sh deploy/make-secrets.sh && docker compose up
# Without a GPU: docker compose -f docker-compose.yml -f deploy/compose.cpu.yml up
name: extswap

x-hardened: &hardened
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  ulimits: { core: 0 }

x-shared-settings: &shared-settings
  EXTSWAP_MODEL: ${EXTSWAP_MODEL:-starter}
  EXTSWAP_REDIS_URL: redis://:${REDIS_PASSWORD:?run sh deploy/make-secrets.sh}@redis:6379

x-extswap: &extswap
  <<: *hardened
  init: true
  tmpfs: [/tmp]
  volumes: ["models:/models"]
  networks: [default, queue]
  stop_grace_period: 130s # 60 s for open requests, then 60 s for queued jobs
  depends_on:
    redis: { condition: service_healthy }

services:
  api:
    <<: *extswap
    image: extswap:cpu
    build: { context: ., args: { TORCH_BUILD: cpu } }
    command: [extswap, serve]
    environment:
      <<: *shared-settings
      EXTSWAP_WORKERS: 0
      EXTSWAP_API_KEYS: ${EXTSWAP_API_KEY:?run sh deploy/make-secrets.sh},${METRICS_KEY:?run sh deploy/make-secrets.sh}
    ports: ["${LISTEN_ON:-127.0.0.1}:8000:8000"]

  worker:
    <<: *extswap
    image: extswap:cuda
    build: { context: . }
    command: [extswap, worker]
    environment: *shared-settings
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: all, capabilities: [gpu] }]

  redis:
    <<: *hardened
    image: redis:7.2.11-alpine
    user: redis
    command: [redis-server, --save, "", --appendonly, "no", --requirepass, "${REDIS_PASSWORD:?run sh deploy/make-secrets.sh}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run sh deploy/make-secrets.sh}
    tmpfs: [/data]
    networks: [queue]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s

  prometheus:
    <<: *hardened
    read_only: false # Compose copies a secret from a variable into the container
    image: prom/prometheus:v3.5.0
    secrets: [metrics_key]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    <<: *hardened
    image: grafana/grafana:12.1.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run sh deploy/make-secrets.sh}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/extswap.json
    tmpfs: [/tmp]
    volumes: ["./deploy/grafana:/etc/grafana/provisioning:ro", "grafana:/var/lib/grafana"]
    ports: ["127.0.0.1:3000:3000"]

secrets:
  metrics_key: { environment: METRICS_KEY }

networks:
  queue: { internal: true }

volumes:
  models:
  prometheus:
  grafana:
