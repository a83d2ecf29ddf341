#!/bin/sh
# Appends a random value to .env for each missing secret. Compose and kustomize read that file.
set -eu
umask 077
file="${1:-$(dirname "$0")/../.env}"
touch "$file"
for name in EXTSWAP_API_KEY METRICS_KEY REDIS_PASSWORD GRAFANA_PASSWORD; do
  grep -q "^$name=" "$file" && continue
  [ -z "$(tail -c 1 "$file")" ] || echo >>"$file"
  echo "$name=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')" >>"$file"
done
echo "The API key and the other secrets are in $file."
