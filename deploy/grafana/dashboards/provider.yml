apiVersion: 1
providers:
  - { name: extswap, type: file, options: { path: /etc/grafana/provisioning/dashboards } }
