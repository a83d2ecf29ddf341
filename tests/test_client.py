"""The Python client, against a real service."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest

from extswap import Client
from extswap.errors import NoFace, Overloaded, Unauthorized, Unavailable
from support.images import encode_bytes, get_mean_difference, make_scene, open_bytes
from support.processes import ASYNC_HEADERS


@pytest.fixture
def client(service):
    with Client(service.url) as client:
        yield client


def test_client_does_not_import_torch(service):
    code = f"import sys, extswap; extswap.Client({service.url!r}).generate(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "httpx" in modules
    assert not {"torch", "numpy", "cv2"} & set(modules)


def test_results_match_the_library(client, library, source, target):
    for call in (
        lambda operations: operations.swap(source, target, strength=0.5, format="png"),
        lambda operations: operations.generate(0, age=(30, 40), gender="male"),
        lambda operations: operations.generate(latent=[1, 2]),
    ):
        remote, local = call(client), call(library)
        assert get_mean_difference(remote.data, local.data) < 0.1
        assert (remote.seed, remote.media_type) == (local.seed, local.media_type)
    assert client.detect(target)[0].box == library.detect(target)[0].box


def test_client_polls_and_deletes_jobs(client, service, target, monkeypatch):
    initial_bytes, fractions = service.get_metric("extswap_queue_bytes"), []
    projection = client.project(target, steps=12, progress=fractions.append)
    assert fractions[-1] == 1
    assert open_bytes(client.morph(projection.latent, target, frames=3, steps=1).data).n_frames == 3
    monkeypatch.setattr("extswap.client.MAX_FACES_PER_JOB", 10)
    assert [face.seed for face in client.generate_many(21, 5)] == list(range(5, 26))
    assert service.get_metric("extswap_queue_bytes") <= initial_bytes


def test_errors_have_code_and_field(client, source):
    for steps in (0, 50):  # a synchronous request, and a job
        with pytest.raises(NoFace) as error_info:
            client.swap(source, encode_bytes(make_scene((99, 99))), refine_steps=steps)
        assert (error_info.value.code, error_info.value.field) == ("no_face", "target")


def test_client_sends_api_key_and_retries_a_full_queue(start_service, source, target):
    service = start_service(api_keys="secret", max_queue_jobs=1, devices="cpu")
    with pytest.raises(Unauthorized):
        Client(service.url, "wrong").generate()
    service.http.headers["Authorization"] = "Bearer secret"
    service.http.post("/generate", json={"count": 40}, headers=ASYNC_HEADERS)
    with pytest.raises(Overloaded):  # the job fills the queue while the worker starts
        Client(service.url, "secret", patience_s=0).generate()
    with ThreadPoolExecutor() as executor:
        assert len(list(executor.map(Client(service.url, "secret").generate, range(3)))) == 3
    service.close()
    with pytest.raises(Unavailable, match="Cannot reach"):
        Client(service.url).generate()


def test_client_closes_idle_connections_before_the_server(client, service):
    """With both libraries' default of 5 s, a retry would race with the server's close."""

    def get_client_address():
        stream = client._send_request("GET", "/health/live").extensions["network_stream"]
        return stream.get_extra_info("client_addr")

    with closing(HTTPConnection("127.0.0.1", service.port, timeout=30)) as proxy:
        proxy.request("GET", "/health/live")
        proxy.getresponse().read()
        first_address = get_client_address()
        time.sleep(4)
        assert get_client_address() != first_address
        time.sleep(2)
        proxy.request("GET", "/health/live")
        assert proxy.getresponse().status == 200
