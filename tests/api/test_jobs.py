"""Asynchronous jobs and idempotency keys."""

from support.processes import ASYNC_HEADERS, wait_until


def test_job_result_equals_synchronous_result(service, source, target):
    files = {"source": source, "target": target}
    accepted = service.http.post("/swap", files=files, headers=ASYNC_HEADERS)
    location = accepted.headers["location"]
    assert (accepted.status_code, location) == (202, f"/jobs/{accepted.json()['id']}")
    wait_until(lambda: service.http.get(location).json()["progress"] == 1)
    result = service.http.get(f"{location}/result")
    assert result.content == service.http.post("/swap", files=files).content
    assert service.http.delete(location).status_code == 204
    assert service.http.get(location).json()["code"] == "not_found"


def test_failed_job_reports_its_error(service, source):
    files = {"image": source[:2000]}
    location = service.http.post("/detect", files=files, headers=ASYNC_HEADERS).headers["location"]
    assert wait_until(lambda: service.http.get(location).json()["error"])["code"] == "bad_image"
    assert service.http.get(f"{location}/result").status_code == 422


def test_idempotency_key_repeats_a_random_seed(service):
    headers = {"Idempotency-Key": "order-17"}
    first, second = (service.http.post("/generate", headers=headers) for _ in range(2))
    assert first.content == second.content
    other = service.http.post("/generate", json={"seed": 1}, headers=headers)
    assert other.json()["code"] == "idempotency_conflict"
