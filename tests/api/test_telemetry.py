"""Metrics, logs and request ids, and the data that they must not contain."""

from support.processes import wait_until


def test_metrics_cover_a_request_and_have_bounded_labels(service, source, target):
    service.http.post("/swap", files={"source": source, "target": target})
    service.http.get("/jobs/SOMETHING")
    service.http.get("/SOMETHING")
    assert service.get_metric("extswap_requests_total", route="/swap", status="200") >= 1
    assert service.get_metric("extswap_request_seconds_count", route="/jobs/{job_id}") >= 1
    assert service.get_metric("extswap_refusals_total", code="not_found") >= 2
    wait_until(lambda: service.get_metric("extswap_queue_wait_seconds_count", operation="swap"))
    for stage in ("decode", "detect", "screen", "identity", "synthesise", "blend", "encode"):
        assert service.get_metric("extswap_stage_seconds_sum", stage=stage) > 0
    text = service.http.get("/metrics").text
    assert 'extswap_gpu_memory_bytes{device="cpu",worker="0"} 0.0' in text
    assert "SOMETHING" not in text


def test_request_id_appears_in_api_and_worker_logs(service):
    response = service.http.post("/generate", headers={"X-Request-ID": "trace-42"})
    assert response.headers["x-request-id"] == "trace-42"
    wait_until(
        lambda: any(
            event["request_id"] == "trace-42" for event in service.get_log_events("request")
        )
    )
    wait_until(
        lambda: any("trace-42" in event["request_ids"] for event in service.get_log_events("batch"))
    )
    forged = service.http.get("/models", headers={"X-Request-ID": '"}{"event":"forged'})
    assert forged.headers["x-request-id"].isalnum()


def test_uploads_are_not_written_to_disk_or_log(start_service, tmp_path, source):
    """An audit hook in every process of the service logs each file opened for writing."""
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        "def audit(event, arguments):\n"
        "    if event == 'open' and arguments[2] & (os.O_WRONLY | os.O_RDWR):\n"
        "        os.write(2, f'WRITES {arguments[0]}\\n'.encode())\n"
        "sys.addaudithook(audit)\n"
    )
    service = start_service(
        env={"PYTHONPATH": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    ).wait_until_ready()
    initial_log = service.log
    assert "WRITES" in initial_log  # the hook works
    large_file = ("SECRET.png", source + b"SECRET" * 1_000_000)
    assert service.http.post(
        "/swap?SECRET", files={"source": large_file, "target": large_file}
    ).is_success
    for files in ({"image": ("SECRET", b"SECRET")}, {"source": large_file}):
        assert "SECRET" not in service.http.post("/detect", files=files).text
    assert "WRITES" not in service.log.removeprefix(initial_log)
    assert "SECRET" not in service.log
