"""`ExtSwap`: device arguments, error messages, and isolation from the host process."""

import subprocess
import sys
from pathlib import Path

import pillow_heif
import pytest

from extswap import ExtSwap, ExtswapError, Latent
from extswap.errors import BadSetting


@pytest.mark.parametrize(
    "arguments",
    [
        {"devices": "cpu"},
        {"devices": ["cpu", "cuda:99"]},
        {"device": "cpu"},
        {"device": "cpu", "devices": "cpu"},
    ],
)
def test_first_device_argument_overrides_environment(monkeypatch, arguments):
    monkeypatch.setenv("EXTSWAP_DEVICES", "cuda:99")
    assert ExtSwap(**arguments).runner.executor.device.type == "cpu"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"devices": "cuda:99"}, "no cuda:99"),
        ({"device": "cpu", "devices": "cuda"}, "device='cpu' and devices='cuda'"),
    ],
)
def test_missing_or_conflicting_device_is_rejected(arguments, message):
    with pytest.raises(BadSetting, match=message):
        ExtSwap(**arguments)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"latent": [1, 2], "crossover": 20}, r"crossover must be less than num_ws \(14\), got 20"),
        ({"age": (50, 40)}, r"age must be \[minimum, maximum\], got \[50, 40\]"),
        ({"latent": Latent(model="0" * 16, values=[[0]])}, r"model must be \w{16}, got 0{16}"),
    ],
)
def test_option_error_names_parameter_value_and_limit(library, options, message):
    with pytest.raises(ExtswapError, match=message):
        library.generate(**options)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_megapixels": 0.01}, r"256 x 256 px, over max_megapixels \(0.01\)"),
        ({"max_file_mb": 0.001}, r"max_file_mb \(0.001 MB\)"),
    ],
)
def test_image_limit_error_names_setting_and_limit(target, settings, message):
    with pytest.raises(ExtswapError, match=message):
        ExtSwap(device="cpu", **settings).detect(target)


def test_library_preserves_process_wide_state(tmp_path, portraits):
    path = tmp_path / "photo.heic"
    pillow_heif.from_pillow(portraits[0]).save(path, enc_params={"preset": "ultrafast"})
    command = [sys.executable, "-m", "support.process_state", path]
    result = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
