"""One route per operation. Each builds a request schema and passes it to `_process_request`.

That queues a job, which a `Worker` claims and runs through `PipelineRunner` in another process.
"""

import asyncio
from typing import Annotated

from fastapi import APIRouter, File, Request, Response
from fastapi.responses import JSONResponse
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from extswap.api.dependencies import BEARER_SCHEME, ContextDependency, get_job_service
from extswap.api.job_routes import get_job_state
from extswap.api.jobs import RequestContext
from extswap.api.problems import STATUS_CLIENT_DISCONNECTED
from extswap.api.responses import IMAGE_RESPONSES, JOB_RESPONSES
from extswap.api.schemas import (
    MORPH_OPENAPI_EXTRA,
    DetectForm,
    EncodedProjection,
    Faces,
    GenerateBody,
    Images,
    MorphBody,
    ProjectForm,
    SwapForm,
)
from extswap.errors import validate_input
from extswap.schemas import requests

router = APIRouter(tags=["faces"], dependencies=[BEARER_SCHEME])


@router.post("/swap", name="swap", response_model=Images, responses=IMAGE_RESPONSES | JOB_RESPONSES)
async def swap_faces(
    form: Annotated[SwapForm, File()], http_request: Request, context: ContextDependency
) -> Response:
    """Combine the source's identity with the target's pose, expression and lighting."""
    files = {"source": await form.source.read(), "target": await form.target.read()}
    await http_request.close()  # frees the multipart buffers while the job waits
    return await _process_request(requests.SwapRequest(**dict(form) | files), http_request, context)


@router.post(
    "/generate", name="generate", response_model=Images, responses=IMAGE_RESPONSES | JOB_RESPONSES
)
async def generate_faces(
    http_request: Request, context: ContextDependency, body: GenerateBody | None = None
) -> Response:
    """Generate synthetic faces. Age and gender are estimates of appearance."""
    request = requests.GenerateRequest(**dict(body or {}))
    return await _process_request(request, http_request, context)


@router.post("/project", name="project", response_model=EncodedProjection, responses=JOB_RESPONSES)
async def project_face(
    form: Annotated[ProjectForm, File()], http_request: Request, context: ContextDependency
) -> Response:
    """Find the latent that reconstructs a face in an image, for `/generate` and `/morph`."""
    request = requests.ProjectRequest(**dict(form) | {"image": await form.image.read()})
    await http_request.close()
    return await _process_request(request, http_request, context)


@router.post(
    "/morph",
    name="morph",
    response_model=Images,
    responses=IMAGE_RESPONSES | JOB_RESPONSES,
    openapi_extra=MORPH_OPENAPI_EXTRA,
)
async def morph_faces(http_request: Request, context: ContextDependency) -> Response:
    """Interpolate between two images, seeds or latents. Images require a multipart body."""
    if http_request.headers.get("content-type", "").startswith("application/json"):
        fields = dict(validate_input(MorphBody.model_validate_json, await http_request.body()))
    else:
        async with http_request.form() as form:
            fields = {
                name: await value.read() if isinstance(value, UploadFile) else value
                for name, value in form.items()
                if value != ""
            }
    request = validate_input(requests.MorphRequest.model_validate, fields)
    return await _process_request(request, http_request, context)


@router.post("/detect", name="detect", response_model=Faces, responses=JOB_RESPONSES)
async def detect_faces(
    form: Annotated[DetectForm, File()], http_request: Request, context: ContextDependency
) -> Response:
    """List the faces in an image, largest first, with the indices that `/swap` accepts."""
    request = requests.DetectRequest(image=await form.image.read())
    await http_request.close()
    return await _process_request(request, http_request, context)


async def _process_request(
    request: requests.Request, http_request: Request, context: RequestContext
) -> Response:
    """Submit `request`. Return 202 if it is asynchronous, and otherwise wait for its result."""
    jobs = await get_job_service(http_request)
    job_id = await run_in_threadpool(jobs.submit_request, request, context)
    if context.is_async:
        state = await run_in_threadpool(get_job_state, job_id, context, jobs)
        headers = {"Location": f"/jobs/{job_id}", "Preference-Applied": "respond-async"}
        return JSONResponse(state.model_dump(), 202, headers)

    response_task = asyncio.create_task(jobs.wait_for_response(job_id, context))
    disconnect_task = asyncio.create_task(_wait_for_disconnect(http_request))
    response = None
    try:
        await asyncio.wait([response_task, disconnect_task], return_when=asyncio.FIRST_COMPLETED)
        response = response_task.result() if response_task.done() else None
        return response or Response(status_code=STATUS_CLIENT_DISCONNECTED)
    finally:
        response_task.cancel()
        disconnect_task.cancel()
        if not response:  # the job failed or the client disconnected
            await run_in_threadpool(jobs.discard_job, job_id, context)


async def _wait_for_disconnect(http_request: Request) -> None:
    while (await http_request.receive())["type"] != "http.disconnect":
        pass
