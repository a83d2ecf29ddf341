# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]

tests:
  - name: a healthy service raises nothing
    interval: 1m
    input_series:
      - { series: extswap_queue_depth, values: 1x30 }
      - { series: extswap_workers_ready, values: 2x30 }
      - { series: extswap_worker_restarts_total, values: 0x20 1x10 }
      - { series: 'extswap_requests_total{route="/swap", status="200"}', values: 0+100x30 }
      - { series: 'extswap_requests_total{route="/swap", status="500"}', values: 0+1x30 }
      - { series: 'extswap_requests_total{route="/health/ready", status="503"}', values: 0+50x30 }
      - { series: 'extswap_refusals_total{code="no_face"}', values: 0+10x30 }
      - { series: 'extswap_queue_wait_seconds_bucket{le="1"}', values: 0+100x30 }
      - { series: 'extswap_queue_wait_seconds_bucket{le="+Inf"}', values: 0+100x30 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 25m, exp_samples: [] }

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - { series: extswap_workers_ready, values: 0x30 }
      - { series: extswap_worker_restarts_total, values: 0+1x30 }
      - { series: 'extswap_requests_total{route="/swap", status="200"}', values: 0+100x30 }
      - { series: 'extswap_requests_total{route="/swap", status="504"}', values: 0+10x30 }
      - { series: 'extswap_refusals_total{code="overloaded"}', values: 0+1x30 }
      - { series: 'extswap_queue_wait_seconds_bucket{le="5"}', values: 0+10x30 }
      - { series: 'extswap_queue_wait_seconds_bucket{le="10"}', values: 0+100x30 }
      - { series: 'extswap_queue_wait_seconds_bucket{le="+Inf"}', values: 0+100x30 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="ExtswapApiDown"}', value: 1 }
          - { labels: '{alertname="ExtswapNoWorkers"}', value: 1 }
          - { labels: '{alertname="ExtswapFailing"}', value: 1 }
          - { labels: '{alertname="ExtswapOverloaded"}', value: 1 }
          - { labels: '{alertname="ExtswapQueueSlow"}', value: 1 }
          - { labels: '{alertname="ExtswapWorkersRestarting"}', value: 1 }
