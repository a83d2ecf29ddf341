"""Requests and results, shared by the API, the client and the pipelines. No torch imports."""
