import pytest
import timm
import torch
from safetensors.torch import save_file

from extswap.bundles.catalog import STARTER_DIRECTORY
from extswap.bundles.store import Bundle
from extswap_training.trainers.common.context import Run
from support.training import CPU, TINY_PRESET


@pytest.fixture(scope="session")
def teacher_path(tmp_path_factory):
    """An EdgeFace-XS with random weights."""
    path = tmp_path_factory.mktemp("teacher") / "random.safetensors"
    torch.manual_seed(0)
    save_file(timm.create_model("edgenext_x_small", num_classes=512).state_dict(), path)
    return path


@pytest.fixture
def tiny_run(tmp_path, data, teacher_path, without_pretrained_weights):
    return Run(tmp_path / "run", [data], teacher_path, CPU, TINY_PRESET)


@pytest.fixture
def starter_run(tmp_path, data, teacher_path, without_pretrained_weights):
    return Run(tmp_path / "run", [data], teacher_path, CPU, start_bundle=Bundle(STARTER_DIRECTORY))
