global:
  scrape_interval: 10s
  evaluation_interval: 30s

rule_files: [alerts.yml]

# DNS service discovery finds every replica.
scrape_configs:
  - job_name: extswap-api
    authorization: { credentials_file: /run/secrets/metrics_key }
    dns_sd_configs: [{ names: [api], type: A, port: 8000 }]
  - job_name: extswap-worker
    dns_sd_configs: [{ names: [worker], type: A, port: 8000 }]
