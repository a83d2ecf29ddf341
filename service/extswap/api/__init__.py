"""The HTTP service. It loads no model: requests reach the workers through a broker.

A request passes through `telemetry` and `admission` (middleware), a handler in `routes`, and
`jobs`, which submits it and waits. `responses` and `problems` format the result or the error.
"""
