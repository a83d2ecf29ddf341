"""Admission control before and while a body is read: API key, rate limit and size limits."""

import asyncio
import math

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from extswap.api.auth import ANONYMOUS_OWNER, ApiKeyAuthenticator
from extswap.api.problems import build_problem_response
from extswap.brokers.base import Broker
from extswap.brokers.job_errors import make_queue_full_error
from extswap.errors import ExtswapError, RateLimited, TooLarge, UploadStalled
from extswap.images.limits import MEGABYTE
from extswap.settings import Settings

PUBLIC_PATHS = {"/", "/docs", "/openapi.json", "/health/live", "/health/ready"}
PUBLIC_PATH_PREFIXES = ("/playground/", "/docs/static/")
RATE_LIMIT_EXEMPT_PATHS = {"/metrics"}
# Every operation's route. Metrics also take their route labels from these keys.
MAX_FILE_COUNTS = {"/swap": 2, "/generate": 0, "/project": 1, "/morph": 2, "/detect": 1}


def _is_public(path: str) -> bool:
    return path in PUBLIC_PATHS or path.startswith(PUBLIC_PATH_PREFIXES)


class AdmissionMiddleware:
    def __init__(self, app: ASGIApp, settings: Settings, broker: Broker):
        self._app = app
        self._settings = settings
        self._broker = broker
        self._authenticator = ApiKeyAuthenticator(settings)
        self._buffered_bytes = 0  # the bodies of all open requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or _is_public(scope["path"]):
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        try:
            scope["state"]["owner"] = self._authenticator.authenticate_request(headers)
            await self._check_rate_limit(scope)
            self._check_body_size(scope["path"], int(headers.get("content-length", 0)))
        except ExtswapError as error:
            return await build_problem_response(scope, error)(scope, receive, send)
        return await self._call_with_body_limits(scope, receive, send)

    async def _check_rate_limit(self, scope: Scope) -> None:
        owner, limit = scope["state"]["owner"], self._settings.requests_per_minute
        if owner == ANONYMOUS_OWNER or scope["path"] in RATE_LIMIT_EXEMPT_PATHS:
            return
        count, remaining_s = await run_in_threadpool(self._broker.count_request, owner)
        if count > limit:
            scope["state"]["retry_after_s"] = max(1, math.ceil(remaining_s))
            raise RateLimited(f"This API key is limited to {limit} requests per minute.")

    def _check_body_size(self, path: str, byte_count: int) -> None:
        file_count = MAX_FILE_COUNTS.get(path, 0)
        max_bytes = file_count * self._settings.max_file_bytes + MEGABYTE  # 1 MB for other fields
        if byte_count > max_bytes:
            file_limit = f" ({self._settings.max_file_mb:g} MB per file)" if file_count else ""
            raise TooLarge(
                f"The request body must be at most {max_bytes} bytes{file_limit}, "
                f"got at least {byte_count}."
            )

    async def _call_with_body_limits(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Count the body as it arrives, because a chunked request declares no length."""
        timeout_s = self._settings.request_timeout_s
        received_bytes, has_more_body = 0, True

        async def receive_with_limits() -> Message:
            nonlocal received_bytes, has_more_body
            try:
                async with asyncio.timeout(timeout_s if has_more_body else None):
                    message = await receive()
            except TimeoutError:
                raise UploadStalled(f"No request data arrived for {timeout_s:g} s.") from None
            has_more_body = message.get("more_body", False)
            if chunk_bytes := len(message.get("body", b"")):
                received_bytes += chunk_bytes
                self._buffered_bytes += chunk_bytes
                self._check_body_size(scope["path"], received_bytes)
                if self._buffered_bytes > self._settings.max_queue_bytes:
                    raise make_queue_full_error(self._settings)
            return message

        try:
            await self._app(scope, receive_with_limits, send)
        finally:
            self._buffered_bytes -= received_bytes
