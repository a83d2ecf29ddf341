"""Errors as RFC 9457 problem documents."""

from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Scope

from extswap import errors
from extswap.errors import ExtswapError

PROBLEM_MEDIA_TYPE = "application/problem+json"
STATUS_CLIENT_DISCONNECTED = 499  # appears only in logs and metrics
MAX_FIELD_LENGTH = 100
ERROR_TYPES_BY_STATUS = {404: errors.NotFound, 405: errors.MethodNotAllowed}

EXAMPLE_PROBLEM: dict[str, Any] = {
    "title": "Unprocessable Entity",
    "status": 422,
    "detail": "No face was found in the image.",
    "code": "no_face",
    "field": "target",
    "request_id": "5f0c2a9d",
}


class Problem(BaseModel, json_schema_extra={"examples": [EXAMPLE_PROBLEM]}):
    """`code` is stable and machine-readable. `detail` is human-readable and may change."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    code: str
    field: str | None
    request_id: str


PROBLEM_RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {
        "description": description,
        "content": {PROBLEM_MEDIA_TYPE: {"schema": Problem.model_json_schema()}},
    }
    for status, description in [("4XX", "Client error."), ("5XX", "Server error.")]
}


def build_problem(error: ExtswapError, request_id: str) -> Problem:
    # The name of an unknown field comes from the client: any length, possibly with surrogates.
    field = error.field and error.field.encode("utf-8", "replace").decode()[:MAX_FIELD_LENGTH]
    return Problem(
        title=HTTPStatus(error.status).phrase,
        status=error.status,
        detail=error.detail,
        code=error.code,
        field=field,
        request_id=request_id,
    )


def build_problem_response(scope: Scope, error: ExtswapError) -> JSONResponse:
    """Also stores the error code in `scope`, for the telemetry middleware."""
    scope["state"]["error_code"] = error.code
    headers = {}
    if error.status in (429, 503):
        headers["Retry-After"] = str(scope["state"].get("retry_after_s", 1))
    if error.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    problem = build_problem(error, scope["state"]["request_id"])
    return JSONResponse(problem.model_dump(), error.status, headers, PROBLEM_MEDIA_TYPE)


def add_exception_handlers(app: FastAPI) -> None:
    @app.exception_handler(ExtswapError)
    async def handle_extswap_error(request: Request, error: ExtswapError) -> JSONResponse:
        return build_problem_response(request.scope, error)

    @app.exception_handler(ClientDisconnect)
    async def handle_disconnect(request: Request, error: ClientDisconnect) -> Response:
        return Response(status_code=STATUS_CLIENT_DISCONNECTED)

    @app.exception_handler(RequestValidationError)
    async def handle_invalid_input(request: Request, error: RequestValidationError) -> JSONResponse:
        first_error = error.errors()[0]
        if isinstance(error.body, bytes) or first_error["type"] == "json_invalid":
            detail = "The body must be a JSON object, with Content-Type: application/json."
            return build_problem_response(request.scope, errors.BadRequest(detail))
        return build_problem_response(request.scope, errors.convert_validation_error(first_error))

    @app.exception_handler(HTTPException)
    async def handle_http_exception(request: Request, error: HTTPException) -> JSONResponse:
        cause = error.__cause__  # FastAPI wraps exceptions that are raised while it reads the body
        if not isinstance(cause, ExtswapError):
            cause = ERROR_TYPES_BY_STATUS.get(error.status_code, errors.BadRequest)(error.detail)
        response = build_problem_response(request.scope, cause)
        response.headers.update(error.headers or {})
        return response
