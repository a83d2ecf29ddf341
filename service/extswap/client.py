"""An HTTP client with the same methods as the library. It does not import torch."""

import base64
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self

import httpx

from extswap.errors import ExtswapError, Unavailable, build_error
from extswap.operations import Operations, ProgressCallback
from extswap.schemas.latents import Latent
from extswap.schemas.requests import GenerateRequest, Request
from extswap.schemas.results import Result

RETRYABLE_STATUSES = (429, 503)
GATEWAY_ERROR_STATUSES = (502, 504)
MAX_RETRY_DELAY_S = 5
MIN_POLL_INTERVAL_S, MAX_POLL_INTERVAL_S = 0.05, 1.0
KEEP_ALIVE_TIMEOUT_S = 3  # many servers close idle connections at 5 s, just when a retry is due
MAX_FACES_PER_JOB = 256


def _encode_request(request: Request) -> dict[str, Any]:
    """Return httpx's body arguments. Default values are omitted, so the server's defaults apply."""
    if not request.uploads:
        return {"json": request.model_dump(mode="json", exclude_defaults=True)}
    field_names = request.model_dump(exclude_defaults=True, exclude=set(request.uploads)).keys()
    fields = {
        name: value.model_dump_json() if isinstance(value, Latent) else value
        for name, value in request
        if name in field_names
    }
    return {"data": fields, "files": request.uploads}


def _decode_picture(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {"data": base64.b64decode(fields["data"])}


def _parse_result(response: httpx.Response) -> Result:
    body = response.json()
    if "latent" in body:
        body = {"projection": body | {"reconstruction": _decode_picture(body["reconstruction"])}}
    body["images"] = [_decode_picture(fields) for fields in body.get("images", [])]
    return Result.model_validate(body, extra="ignore")  # a newer server may add fields


def _parse_problem(problem: dict[str, Any]) -> ExtswapError:
    return build_error(problem["code"], problem["detail"], problem["field"])


def _parse_error(response: httpx.Response) -> ExtswapError:
    if response.headers.get("content-type") == "application/problem+json":
        return _parse_problem(response.json())
    return Unavailable(f"The server returned {response.status_code} without a problem document.")


class Client(Operations):
    """Requests to an overloaded or unready server are retried for up to `patience_s` seconds.

    Long operations run as asynchronous jobs. `api_key` defaults to $EXTSWAP_API_KEY.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        api_key: str | None = None,
        patience_s: float = 60,
    ):
        headers = {"Accept": "application/json"}
        if key := (api_key or os.environ.get("EXTSWAP_API_KEY", "")).strip():
            headers["Authorization"] = f"Bearer {key}"
        self._retry_timeout_s = patience_s
        self._has_mapper: bool | None = None
        self._http = httpx.Client(
            base_url=url if "://" in url else f"http://{url}",
            headers=headers,
            timeout=httpx.Timeout(300, connect=10),
            limits=httpx.Limits(max_connections=100, keepalive_expiry=KEEP_ALIVE_TIMEOUT_S),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def _iterate_results(
        self, request: Request, progress: ProgressCallback | None
    ) -> Iterator[Result]:
        if not isinstance(request, GenerateRequest) or request.count == 1:
            yield self._fetch_result(request, progress)
            return
        request = request.resolve_seed()
        for offset in range(0, request.count, MAX_FACES_PER_JOB):
            yield self._fetch_result(request.get_subrange(offset, MAX_FACES_PER_JOB), None)

    def _fetch_result(self, request: Request, progress: ProgressCallback | None) -> Result:
        if self._is_long_running(request):
            return self._run_job(request, progress)
        result = _parse_result(self._post_request(request))
        if progress:
            progress(1.0)
        return result

    def _is_long_running(self, request: Request) -> bool:
        # Without a mapper, the server computes a swap by optimization.
        is_optimized_swap = request.operation == "swap" and not self._server_has_mapper()
        return request.slice_count > 1 or request.operation == "morph" or is_optimized_swap

    def _server_has_mapper(self) -> bool:
        if self._has_mapper is None:
            model_info = self._send_request("GET", "/models").json()["models"][0]
            self._has_mapper = "mapper" in model_info["networks"]
        return self._has_mapper

    def _run_job(self, request: Request, progress: ProgressCallback | None) -> Result:
        job = self._post_request(request, headers={"Prefer": "respond-async"}).json()
        path, interval_s = f"/jobs/{job['id']}", MIN_POLL_INTERVAL_S
        try:
            while job["state"] in ("queued", "running"):
                time.sleep(interval_s)
                interval_s = min(1.15 * interval_s, MAX_POLL_INTERVAL_S)
                job = self._send_request("GET", path).json()
                if progress:
                    progress(job["progress"])
            if job["error"]:
                raise _parse_problem(job["error"])
            return _parse_result(self._send_request("GET", f"{path}/result"))
        finally:  # cancels the job after an interrupt, and otherwise deletes its result
            with suppress(ExtswapError):
                self._send_request("DELETE", path, retry=False)

    def _post_request(self, request: Request, **options: Any) -> httpx.Response:
        path = f"/{request.operation}"
        return self._send_request("POST", path, **_encode_request(request), **options)

    def _send_request(
        self, method: str, path: str, retry: bool = True, **options: Any
    ) -> httpx.Response:
        """Retry 429 and 503 with exponential backoff, honoring Retry-After.

        Job routes are also retried after connection and gateway errors, because a job can outlive
        an API restart.
        """
        deadline = time.monotonic() + (self._retry_timeout_s if retry else 0)
        is_job_route, delay_s = path.startswith("/jobs/"), 0.1
        while True:
            try:
                response = self._http.request(method, path, **options)
            except httpx.TransportError as cause:
                error: ExtswapError = Unavailable(f"Cannot reach the server: {cause}")
                is_retryable, retry_after = is_job_route, ""
            else:
                if response.is_success:
                    return response
                error, retry_after = _parse_error(response), response.headers.get("retry-after", "")
                is_retryable = response.status_code in RETRYABLE_STATUSES or (
                    is_job_route and response.status_code in GATEWAY_ERROR_STATUSES
                )
            retry_after_s = int(retry_after) if retry_after.isdecimal() else 0
            delay_s = max(min(2 * delay_s, MAX_RETRY_DELAY_S), retry_after_s)
            if not is_retryable or time.monotonic() + delay_s > deadline:
                raise error
            time.sleep(delay_s)
