"""FastAPI dependencies shared by the routers."""

from typing import Annotated

from fastapi import Depends, Header, Request
from fastapi.security import HTTPBearer

from extswap.api.jobs import JobService, RequestContext

# Only declares the scheme in the OpenAPI document. `AdmissionMiddleware` checks the key.
BEARER_SCHEME = Depends(HTTPBearer(auto_error=False))


async def get_request_context(
    request: Request,
    prefer: Annotated[str, Header(description="`respond-async` runs a POST as a job.")] = "",
    idempotency_key: Annotated[
        str | None, Header(description="A POST that is repeated with the same key runs only once.")
    ] = None,
) -> RequestContext:
    return RequestContext(
        owner=request.state.owner,
        request_id=request.state.request_id,
        accept=request.headers.get("accept", ""),
        is_async="respond-async" in prefer.lower(),
        idempotency_key=idempotency_key,
    )


async def get_job_service(request: Request) -> JobService:
    return request.app.state.jobs


ContextDependency = Annotated[RequestContext, Depends(get_request_context)]
JobsDependency = Annotated[JobService, Depends(get_job_service)]
