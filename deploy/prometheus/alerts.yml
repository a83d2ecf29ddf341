groups:
  - name: extswap
    rules:
      - alert: ExtswapApiDown
        expr: absent(extswap_queue_depth)
        for: 2m
        labels: { severity: critical }
        annotations: { summary: No API replica is reporting. }

      - alert: ExtswapNoWorkers
        expr: max(extswap_workers_ready) == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "No worker is ready, or Redis is unreachable." }

      - alert: ExtswapFailing
        expr: |
          sum(rate(extswap_requests_total{status=~"5..", route!~"/health/.*"}[5m]))
            / sum(rate(extswap_requests_total{route!~"/health/.*|/metrics"}[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations: { summary: Over 5% of requests fail. }

      - alert: ExtswapOverloaded
        expr: sum(rate(extswap_refusals_total{code="overloaded"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: The queue is rejecting requests. Add workers. }

      - alert: ExtswapQueueSlow
        expr: histogram_quantile(0.95, sum by (le) (rate(extswap_queue_wait_seconds_bucket[5m]))) > 5
        for: 10m
        labels: { severity: warning }
        annotations: { summary: Tasks wait over 5 s for a worker. Add workers. }

      - alert: ExtswapWorkersRestarting
        expr: sum(increase(extswap_worker_restarts_total[15m])) > 3
        labels: { severity: warning }
        annotations: { summary: Workers repeatedly crash or hang. See their log. }
