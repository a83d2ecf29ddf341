"""Prometheus alerts and the Grafana dashboard's queries."""

import json
import shutil
import subprocess
from contextlib import suppress

import httpx
import pytest
import yaml

from support.deployment import DEPLOY, load_compose_services, make_secrets, run_program
from support.processes import RedisServer, find_free_port, require_program, wait_until


@pytest.fixture
def topology(tmp_path, start_service):
    """The Compose services except Grafana, as environment processes with the same configuration."""
    secrets, program = make_secrets(tmp_path / "env"), require_program("prometheus")
    services = load_compose_services(tmp_path / "env", DEPLOY / "compose.cpu.yml")
    redis = RedisServer(tmp_path, services["redis"]["command"][1:], secrets["REDIS_PASSWORD"])

    def start_compose_service(name):
        variables = services[name]["environment"].items()
        environment = {
            key: value.replace("redis:6379", f"127.0.0.1:{redis.port}") for key, value in variables
        }
        return start_service(services[name]["command"][1], env=environment)

    processes = {name: start_compose_service(name) for name in ("api", "worker")}
    processes["api"].http.headers["X-API-Key"] = secrets["EXTSWAP_API_KEY"]

    directory = shutil.copytree(DEPLOY / "prometheus", tmp_path / "prometheus")
    (directory / "metrics_key").write_text(secrets["METRICS_KEY"])
    config = yaml.safe_load((directory / "prometheus.yml").read_text().replace("/run/secrets/", ""))
    config["global"]["scrape_interval"] = "500ms"
    for job in config["scrape_configs"]:
        (name,) = job.pop("dns_sd_configs")[0]["names"]
        job["static_configs"] = [{"targets": [f"127.0.0.1:{processes[name].port}"]}]
    (directory / "prometheus.yml").write_text(yaml.dump(config))
    address = f"127.0.0.1:{find_free_port()}"
    flags = [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address={address}",
    ]
    with subprocess.Popen([program, *flags], cwd=directory) as prometheus:
        yield processes["api"], processes["worker"], f"http://{address}"
        prometheus.kill()
    redis.stop()


def test_alert_rules_pass_promtool_tests():
    assert "SUCCESS" in run_program(
        require_program("promtool"), "test", "rules", DEPLOY / "prometheus/alerts.test.yml"
    )


def test_every_dashboard_query_returns_data(topology, source, target):
    api, worker, prometheus = topology
    assert worker.http.get("/health/live").status_code == 200
    worker.wait_until_ready()
    api.wait_until_ready()
    panels = json.loads((DEPLOY / "grafana/dashboards/extswap.json").read_text())["panels"]
    pending_queries = {target["expr"] for panel in panels for target in panel["targets"]}

    def has_data(query):
        with suppress(httpx.HTTPError):
            parameters = {"query": query.replace("$__rate_interval", "1m")}
            response = httpx.get(f"{prometheus}/api/v1/query", params=parameters, trust_env=False)
            return any(
                row["value"][1] != "NaN"
                for row in response.raise_for_status().json()["data"]["result"]
            )

    def poll_queries():
        assert api.http.post("/swap", files={"source": source, "target": target}).is_success
        assert api.http.post("/generate", json={"count": 0}).is_error
        pending_queries.difference_update([query for query in pending_queries if has_data(query)])
        return not pending_queries

    wait_until(poll_queries, 60)
