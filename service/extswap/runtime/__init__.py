"""Execution resources: devices, threads, the allocator and per-request error isolation."""
