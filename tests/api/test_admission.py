"""Size limits, API keys and rate limits."""

from support.processes import ASYNC_HEADERS


def test_oversized_content_length_is_rejected_before_the_body(service):
    with service.connect_socket() as connection:
        connection.sendall(b"POST /swap HTTP/1.1\r\nHost: x\r\nContent-Length: 99999999\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_oversized_chunked_upload_is_rejected_before_its_end(service):
    head = (
        b"POST /detect HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n"
        b"Content-Type: multipart/form-data; boundary=b\r\n\r\n"
    )
    part = b'--b\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'
    chunks = b"".join(
        b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in [part, *[bytes(2**20)] * 33]
    )
    with service.connect_socket() as connection:
        connection.sendall(head + chunks)
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_api_keys_isolate_jobs_and_rate_limits(start_service):
    service = start_service(
        api_keys="first-key, second-key", requests_per_minute=6
    ).wait_until_ready()
    first, second = {"Authorization": "Bearer first-key"}, {"X-API-Key": "second-key"}
    for headers in ({}, {"Authorization": "Bearer first"}, {"X-API-Key": b"\xff"}):
        response = service.http.post("/generate", headers=headers)
        assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")
    assert service.http.get("/metrics").status_code == 401

    shared_key = ASYNC_HEADERS | {"Idempotency-Key": "same"}
    location = service.http.post("/generate", headers=first | shared_key).headers["location"]
    assert (
        service.http.post("/generate", headers=second | shared_key).headers["location"] != location
    )
    for method, path in [("GET", location), ("GET", f"{location}/result"), ("DELETE", location)]:
        assert service.http.request(method, path, headers=second).status_code == 404

    responses = [service.http.get(location, headers=first) for _ in range(6)]
    assert [response.status_code for response in responses] == [200] * 5 + [429]
    assert responses[-1].json()["code"] == "rate_limited"
    assert 1 <= int(responses[-1].headers["retry-after"]) <= 60
    assert service.http.get("/models", headers=second).status_code == 200
    assert "first-key" not in service.log
