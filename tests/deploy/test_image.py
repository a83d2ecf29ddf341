"""The container image's pinned requirements and its torch build."""

import re
import subprocess
import sys
import tomllib

import pytest
import torch
from packaging.requirements import Requirement

from extswap.errors import BadSetting
from extswap.runtime.devices import has_kernels, resolve_device
from support.deployment import DEPLOY, ROOT


def test_pinned_versions_satisfy_the_package_requirements():
    pins = dict(
        re.findall(r"^([\w.-]+)==(.+)", (DEPLOY / "requirements.txt").read_text(), re.MULTILINE)
    )
    pins |= re.findall(r"(torch\w*)==([\d.]+)", (ROOT / "Dockerfile").read_text())
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for requirement in map(
        Requirement, project["dependencies"] + project["optional-dependencies"]["fan"]
    ):
        assert pins[requirement.name] in requirement.specifier


def test_check_torch_rejects_a_different_build():
    result = subprocess.run(
        [sys.executable, DEPLOY / "check_torch.py", "cu999"], capture_output=True
    )
    assert result.returncode == 1
    assert b"not cu999" in result.stderr


def test_missing_v100_kernels_error_names_the_build_to_install(monkeypatch):
    assert has_kernels((7, 0), ["sm_60", "sm_70", "sm_90"])
    assert has_kernels((8, 9), ["sm_80"])
    assert has_kernels((12, 0), ["sm_70", "compute_90"])
    cuda_properties = {
        "device_count": 1,
        "is_available": True,
        "get_device_name": "Tesla V100",
        "get_device_capability": (7, 0),
        "get_arch_list": ["sm_75", "sm_100", "compute_120"],
    }
    for name, value in cuda_properties.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, value=value: value)
    with pytest.raises(BadSetting, match=r"Tesla V100 \(sm_70\).*whl/cu126"):
        resolve_device(None)
