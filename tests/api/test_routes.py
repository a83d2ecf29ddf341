"""Successful responses and problem documents."""

import base64
import csv
import io
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support.images import get_mean_difference, open_bytes
from support.processes import make_environment


def test_models_health_and_playground_routes_respond(service, library):
    (model,) = service.http.get("/models").json()["models"]
    assert model["name"] == "starter"
    assert model["fingerprint"] == library.runner.components.info.fingerprint
    for route in ("/health/live", "/health/ready", "/"):
        assert service.http.get(route, follow_redirects=True).status_code == 200


def test_generate_without_body_returns_its_seed(service):
    response = service.http.post("/generate")
    assert response.headers["content-type"] == "image/jpeg"
    repeated = service.http.post("/generate", json={"seed": int(response.headers["x-seed"])})
    assert repeated.content == response.content


def test_json_response_has_base64_image_and_labels(service):
    response = service.http.post(
        "/generate", json={"seed": 3, "format": "webp"}, headers={"Accept": "application/json"}
    )
    (image,) = response.json()["images"]
    assert open_bytes(base64.b64decode(image["data"], validate=True)).format == "WEBP"
    assert (image["seed"], image["media_type"]) == (3, "image/webp")
    assert 0 < image["age"] < 100


def test_generate_with_count_returns_zip_with_labels(service, library):
    response = service.http.post("/generate", json={"seed": 4, "count": 11})
    archive = zipfile.ZipFile(io.BytesIO(response.content))
    rows = list(csv.DictReader(io.StringIO(archive.read("labels.csv").decode())))
    assert [int(row["seed"]) for row in rows] == list(range(4, 15))
    assert get_mean_difference(archive.read(rows[-1]["file"]), library.generate(14).data) < 0.5


@pytest.mark.parametrize(
    ("route", "arguments", "code", "field"),
    [
        ("/generate", {"json": {"count": 10_001}}, "invalid_parameter", "count"),
        ("/generate", {"json": {"sed": 1}}, "invalid_parameter", "sed"),
        ("/generate", {"data": {"seed": 1}}, "bad_request", None),
        ("/generate", {"content": bytes(2**20 + 1)}, "too_large", None),
        ("/swap", {"files": {"source": b"x"}}, "invalid_parameter", "target"),
        ("/detect", {"data": {"image": "a.jpg"}}, "invalid_parameter", "image"),
        ("/models", {}, "method_not_allowed", None),
        ("/nowhere", {}, "not_found", None),
    ],
)
def test_invalid_request_returns_problem_document(service, route, arguments, code, field):
    response = service.http.post(route, **arguments)
    assert response.headers["content-type"] == "application/problem+json"
    assert (response.json()["code"], response.json()["field"]) == (code, field)


def test_fuzzed_requests_cause_no_server_error(start_service, tmp_path):
    service = start_service(max_queue_jobs=10_000).wait_until_ready()
    script = Path(sys.executable).with_name("schemathesis")
    checks = "not_a_server_error,content_type_conformance,response_schema_conformance"
    options = [
        "--checks",
        checks,
        "--max-examples",
        "40",
        "--seed",
        "1",
        "--phases",
        "coverage,fuzzing",
    ]
    # A count in the thousands is valid but slow. As a job it is accepted immediately.
    arguments = [f"{service.url}/openapi.json", *options, "--header", "Prefer: respond-async"]
    result = subprocess.run(
        [script, "run", *arguments],
        cwd=tmp_path,
        env=make_environment(),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout


def test_operation_ids_are_stable(service):
    """Generated clients derive their method names from these ids."""
    paths = service.http.get("/openapi.json").json()["paths"]
    assert {operation["operationId"] for path in paths.values() for operation in path.values()} == {
        "swap_swap_post",
        "generate_generate_post",
        "project_project_post",
        "morph_morph_post",
        "detect_detect_post",
        "job_state_jobs__job_id__get",
        "delete_job_jobs__job_id__delete",
        "job_result_jobs__job_id__result_get",
        "models_models_get",
        "live_health_live_get",
        "ready_health_ready_get",
        "prometheus_metrics_get",
    }
