"""Real `extswap` and `redis-server` processes, on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import psutil
import pytest
import redis
from prometheus_client.parser import text_string_to_metric_families

ASYNC_HEADERS = {"Prefer": "respond-async"}


def wait_until(predicate, timeout_s=90):
    """Poll `predicate` until it returns a truthy value, and return that value."""
    deadline = time.monotonic() + timeout_s
    while not (value := predicate()):
        assert time.monotonic() < deadline, f"condition not met within {timeout_s} s"
        time.sleep(0.05)
    return value


def require_program(program):
    """Return the path of `program`. If it is missing, skip the test, or fail it in CI."""
    if not (path := shutil.which(program)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return path


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def make_environment(**settings):
    return os.environ | {f"EXTSWAP_{name.upper()}": str(value) for name, value in settings.items()}


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Service:
    """An `extswap serve` or `extswap worker` process that logs to a file in `directory`."""

    def __init__(self, directory, command="serve", program=("-m", "extswap"), env=None, **settings):
        directory.mkdir(parents=True, exist_ok=True)
        self.log_path = directory / "log"
        environment = make_environment(**{"port": 0, "worker_metrics_port": 0} | settings)
        environment |= env or {}
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, *program, command], env=environment, stdout=log, stderr=log
            )
        event = "listening" if command == "serve" else "metrics_listening"
        wait_until(lambda: self.get_log_events(event) or self.process.poll() is not None)
        assert self.get_log_events(event), self.log
        self.port = self.get_log_events(event)[0]["port"]
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=90, trust_env=False)

    @property
    def log(self):
        return self.log_path.read_text()

    def get_log_events(self, name):
        lines = [line for line in self.log.splitlines(True) if line.endswith("}\n")]
        return [entry for entry in map(json.loads, lines) if entry["event"] == name]

    def is_ready(self):
        assert self.process.poll() is None, self.log
        return self.http.get("/health/ready").status_code == 200

    def wait_until_ready(self):
        wait_until(self.is_ready)
        return self

    def get_newest_worker(self):
        return psutil.Process(wait_until(lambda: self.get_log_events("worker_ready"))[-1]["pid"])

    def get_process_tree(self):
        """Return the main process, followed by its descendants."""
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def get_metric(self, name, **labels):
        """Return the sum of the samples of `name` that have all of `labels`."""
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def connect_socket(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=30)

    def close(self):
        self.http.close()
        if self.process.poll() is None:
            for process in self.get_process_tree():
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.wait()


class RedisServer:
    def __init__(self, directory, options=("--save", ""), password=None):
        self.command = [require_program("redis-server"), *options]
        self.port = find_free_port()
        self.directory = directory
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url, password=password)
        self.start()

    def start(self):
        options = ["--port", str(self.port), "--bind", "127.0.0.1"]
        self.process = subprocess.Popen(
            [*self.command, *options], cwd=self.directory, stdout=subprocess.DEVNULL
        )
        wait_until(self._is_reachable)

    def _is_reachable(self):
        with suppress(redis.ConnectionError):
            return self.client.ping()
        return False

    def list_data_keys(self):
        """Return all keys except empty streams and worker sets."""
        keys = [key for key in self.client.keys() if not key.endswith(b":workers")]  # noqa: SIM118
        return [key for key in keys if self.client.type(key) != b"stream" or self.client.xlen(key)]

    def stop(self):
        self.process.kill()
        self.process.wait()
