"""Latent optimization in resumable slices."""

import safetensors.torch
import torch

from extswap.pipelines.optimizer import load_optimization_state
from extswap.pipelines.projector import ProjectionTargets
from extswap.pipelines.swapper import SwapTargets
from extswap.schemas.requests import ProjectRequest, SwapRequest
from extswap.schemas.slices import RequestSlice
from support.images import add_noise, encode_bytes, get_mean_difference, open_bytes
from support.processes import wait_until


def test_batching_requests_at_different_steps_preserves_results(library, source, target):
    resumed = SwapRequest(
        source=source, target=target, refine_steps=13, output="aligned", format="png"
    )
    (first,) = library.runner.run([RequestSlice(resumed)])
    new = SwapRequest(source=target, target=source, refine_steps=2, output="aligned", format="png")
    slices = [RequestSlice(resumed.get_slice(1), first.resume_state), RequestSlice(new)]
    for batched, request_slice in zip(library.runner.run(slices), slices, strict=True):
        (unbatched,) = library.runner.run([request_slice])
        assert (
            get_mean_difference(batched.result.images[0].data, unbatched.result.images[0].data)
            < 0.5
        )


def test_slice_runs_ten_steps_and_returns_resume_state(library, target):
    (first,) = library.runner.run([RequestSlice(ProjectRequest(image=target, steps=35))])
    assert first.result.projection is None
    assert safetensors.torch.load(first.resume_state)["step"].tolist() == [10]


def test_multi_slice_result_counts_once_against_queue_limit(start_service, source, target):
    # The limit fits the uploads and the resume state, but not 5 results.
    limited_service = start_service(max_queue_mb=0.8, devices="cpu")
    large_target = encode_bytes(add_noise(open_bytes(target).resize((400, 400)), 8))
    files = {
        "source": encode_bytes(open_bytes(source), "jpeg"),
        "target": encode_bytes(open_bytes(large_target), "jpeg"),
    }
    response = limited_service.http.post(
        "/swap", files=files, data={"refine_steps": 50, "format": "png"}
    )
    assert response.status_code == 200
    assert 5 * len(response.content) > 0.8 * 2**20


def test_long_projection_reports_progress_yields_and_is_cancellable(service, target):
    arguments = {
        "files": {"image": target},
        "data": {"steps": 2000},
        "headers": {"Prefer": "respond-async"},
    }
    jobs = [service.http.post("/project", **arguments).headers["location"] for _ in range(3)]
    assert service.http.post("/generate").status_code == 200
    for job in jobs:
        assert 0 < wait_until(lambda job=job: service.http.get(job).json()["progress"]) < 1
    for job in jobs:
        service.http.delete(job)
        assert service.http.get(job).json()["state"] == "cancelled"


def test_resume_state_has_stable_keys_and_round_trips(library, source, target):
    """Workers exchange these keys through the queue."""
    common_keys = {"start", "layered", "steps", "step", "offsets", "mean", "variance", "pixels"}
    swap_keys = {"frame_index", "frames", "points", "visible", "identity", "strength"}
    swap_keys |= {"target_embedding", "embedding", "extrapolated_embedding", "age_gender"}
    for request, targets_class, expected_keys in [
        (ProjectRequest(image=target, steps=11), ProjectionTargets, common_keys),
        (
            SwapRequest(source=source, target=target, refine_steps=11),
            SwapTargets,
            common_keys | swap_keys,
        ),
    ]:
        (first,) = library.runner.run([RequestSlice(request)])
        tensors = safetensors.torch.load(first.resume_state)
        assert set(tensors) == expected_keys
        state = load_optimization_state(first.resume_state, targets_class)
        torch.testing.assert_close(
            safetensors.torch.load(state.to_bytes()), tensors, rtol=0, atol=0
        )
