"""The processes that run queued jobs.

In the parent process, which never imports torch: `backend`, `pool`, `restart_policy`, `metrics`
and `metrics_server`. In each worker process: `entrypoint`, `worker`, `batching`, `watchdog`,
`cancellation` and `metrics_reporter`. A worker sends `events` to the pool through a pipe.
"""
