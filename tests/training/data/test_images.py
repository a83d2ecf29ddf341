import shutil

import pytest
import torch

from extswap.images.limits import ImageLimits
from extswap_training.data.images import load_image_dataset
from extswap_training.data.prefetch import prefetch_images
from extswap_training.errors import BadDataset
from support.images import make_scene
from support.training import CPU


def disable_memory_cache(monkeypatch):
    monkeypatch.setattr("extswap_training.data.images.MAX_IN_MEMORY_BYTES", 0)


def test_on_demand_reading_equals_in_memory_reading(data, monkeypatch):
    indices = torch.tensor([3, 19, 3])
    expected = load_image_dataset([data], 32, CPU).get_images(indices)
    disable_memory_cache(monkeypatch)
    assert torch.equal(load_image_dataset([data], 32, CPU).get_images(indices), expected)


def test_non_square_image_error_names_the_dataset_command(tmp_path):
    make_scene((60, 40)).save(tmp_path / "wide.png")
    with pytest.raises(BadDataset, match=r"wide\.png is not square.*dataset"):
        load_image_dataset([tmp_path], 32, CPU)


def test_image_limits_apply(data):
    with pytest.raises(BadDataset, match="Cannot read"):
        load_image_dataset([data], 32, CPU, ImageLimits(max_megapixels=0.01))


@pytest.mark.parametrize("is_zip", [False, True])
def test_prefetch_yields_the_same_images_without_using_the_global_rng(data, tmp_path, is_zip):
    if is_zip:
        data = tmp_path / shutil.make_archive(tmp_path / "faces", "zip", data.parent, data.name)
    dataset = load_image_dataset([data], 32, CPU)
    index_batches = torch.randint(32, [12, 4])
    rng_state = torch.get_rng_state()
    batches = list(prefetch_images(dataset, index_batches.tolist()))
    assert torch.equal(torch.cat(batches), dataset.get_images(index_batches.flatten()))
    assert torch.equal(torch.get_rng_state(), rng_state)


def test_prefetch_reports_an_unreadable_file_without_a_traceback(tmp_path, monkeypatch):
    disable_memory_cache(monkeypatch)
    (tmp_path / "broken.png").write_bytes(b"not an image")
    with pytest.raises(BadDataset, match=r"^Cannot read .*broken\.png"):
        next(prefetch_images(load_image_dataset([tmp_path], 32, CPU), [[0]]))
