"""Routes of asynchronous jobs: state, result and deletion."""

from fastapi import APIRouter, Response

from extswap.api.dependencies import BEARER_SCHEME, ContextDependency, JobsDependency
from extswap.api.problems import build_problem
from extswap.api.responses import IMAGE_RESPONSES, build_result_response
from extswap.api.schemas import EncodedProjection, Faces, Images, JobState

router = APIRouter(tags=["faces"], dependencies=[BEARER_SCHEME])


@router.get("/jobs/{job_id}", name="job_state")
def get_job_state(job_id: str, context: ContextDependency, jobs: JobsDependency) -> JobState:
    """Return a job's state and progress."""
    status = jobs.get_status(job_id, context)
    return JobState(
        id=job_id,
        operation=status.operation,
        state=status.state,
        progress=status.completed_slice_count / status.slice_count,
        error=build_problem(status.error, context.request_id) if status.error else None,
    )


@router.get(
    "/jobs/{job_id}/result",
    name="job_result",
    response_model=Images | Faces | EncodedProjection,
    responses=IMAGE_RESPONSES,
)
def get_job_result(job_id: str, context: ContextDependency, jobs: JobsDependency) -> Response:
    """Return the result or error that the synchronous request would have returned."""
    result = jobs.get_result(job_id, jobs.get_status(job_id, context))
    return build_result_response(result, context.accept)


@router.delete("/jobs/{job_id}", status_code=204)
def delete_job(job_id: str, context: ContextDependency, jobs: JobsDependency) -> None:
    """Cancel a queued or running job, or delete a job that has ended."""
    jobs.cancel_or_delete_job(job_id, context)
