"""Secrets, Compose and Kubernetes files, checked without a container engine."""

import json
import re
import shutil

import pytest
import yaml

from extswap.settings import Settings
from support.deployment import DEPLOY, load_compose_services, make_secrets, run_program
from support.processes import require_program


def test_secrets_are_random_private_and_preserved(tmp_path):
    (path := tmp_path / "a").write_text("MINE=1")
    first, other = make_secrets(path), make_secrets(tmp_path / "b")
    assert first == make_secrets(path)
    assert first["MINE"] == "1"
    assert len({*first.values(), *other.values()}) == 9
    assert (tmp_path / "b").stat().st_mode & 0o077 == 0


def test_compose_requires_secrets_and_publishes_only_on_loopback(tmp_path):
    (secrets := tmp_path / "env").touch()
    with pytest.raises(AssertionError, match="make-secrets"):
        load_compose_services(secrets)
    make_secrets(secrets)
    services = load_compose_services(secrets)
    published = {
        (name, port["host_ip"])
        for name, service in services.items()
        for port in service.get("ports", [])
    }
    assert published == {("api", "127.0.0.1"), ("grafana", "127.0.0.1")}
    assert all(services[name]["read_only"] for name in ("api", "worker", "redis"))
    assert "nvidia" in json.dumps(services["worker"])
    assert "nvidia" not in json.dumps(load_compose_services(secrets, DEPLOY / "compose.cpu.yml"))


def test_kubernetes_manifests_build_and_scale_on_the_starter_queue(tmp_path, library):
    directory = shutil.copytree(DEPLOY / "kubernetes", tmp_path / "kubernetes")
    secrets, text = (
        make_secrets(directory / ".env"),
        run_program(require_program("kubectl"), "kustomize", directory),
    )
    resources = {
        (item["kind"], item["metadata"]["name"]): item for item in yaml.safe_load_all(text)
    }
    (trigger,) = resources["ScaledObject", "worker"]["spec"]["triggers"]
    assert (
        trigger["metadata"]["stream"]
        == f"extswap:queue:{library.runner.components.info.fingerprint}"
    )
    assert set(re.findall(r"key: ([A-Z_]+)", text)) <= set(secrets)
    for name in ("api", "worker"):
        pod = resources["Deployment", name]["spec"]["template"]["spec"]
        assert pod["terminationGracePeriodSeconds"] > Settings().drain_timeout_s
        variables = {
            variable["name"]
            for variable in pod["containers"][0]["env"]
            if variable["name"].startswith("EXTSWAP_")
        }
        assert variables <= {f"EXTSWAP_{setting.upper()}" for setting in Settings.model_fields}
