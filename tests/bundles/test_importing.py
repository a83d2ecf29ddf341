"""Importing checkpoints, which the tests export from small networks of our own."""

import argparse
import http.server
import io
import os
import pickle
import threading

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from extswap import ExtSwap
from extswap.bundles.importers.pickles import load_pickle
from extswap.bundles.importing import import_checkpoint, read_checkpoint
from extswap.cli import app
from extswap.errors import BadBundle, BadCheckpoint, InvalidParameter
from extswap.networks.identity import IdentityConfig, IdentityEncoder
from extswap.ops.images import images_to_pixels
from extswap.pipelines.latents import sample_z
from support import checkpoints
from support.checkpoints import (
    dump_nvidia_pickle,
    dump_torch_file,
    make_generator,
    make_recogniser,
    perturb_parameters,
)
from support.images import get_pixels, open_bytes

GENERATOR = make_generator()
PICKLE = dump_nvidia_pickle(GENERATOR)


def read_network(data):
    return read_checkpoint(io.BytesIO(data))[1].eval().requires_grad_(False)


def import_bytes(data, directory):
    (file := directory.parent / "checkpoint").write_bytes(data)
    return import_checkpoint(file, directory)


def dump_rosinality_file(generator, **options):
    weights = checkpoints.export_rosinality_weights(generator)
    return dump_torch_file({"g_ema": weights, "latent_avg": generator.mapping.w_avg}, **options)


@pytest.mark.parametrize(
    "write",
    [
        dump_nvidia_pickle,
        checkpoints.dump_tensorflow_pickle,
        dump_rosinality_file,
        lambda generator: dump_rosinality_file(generator, _use_new_zipfile_serialization=False),
    ],
)
def test_generator_round_trips_through_each_format(write):
    imported = read_network(write(GENERATOR))
    torch.testing.assert_close(imported.state_dict(), GENERATOR.state_dict())
    assert imported.config.conv_clamp == (256 if write.__name__.endswith("pickle") else None)


def test_checkpoint_without_w_avg_or_noise_imports_deterministically():
    weights = {
        k: v
        for k, v in checkpoints.export_rosinality_weights(GENERATOR).items()
        if "noises" not in k
    }
    data = dump_torch_file({"g_ema": weights, "args": argparse.Namespace(size=32)})
    first, second = read_network(data), read_network(data)
    torch.testing.assert_close(first.state_dict(), second.state_dict(), atol=0, rtol=0)
    deviation, mean = torch.std_mean(first.mapping(torch.randn(200_000, 16)), 0)
    standard_error = deviation / 100  # of the importer's 10,000 draws
    assert ((first.mapping.w_avg - mean).abs() < 5 * standard_error).all()


@pytest.mark.parametrize("patch", [12, 8])
def test_face_transformer_is_rescaled_from_0_to_255_inputs(patch):
    original = perturb_parameters(IdentityEncoder(IdentityConfig(128, 2, 2, 64, 128, patch=patch)))
    original.embed.weight.mul_(0.01)
    imported, crops = (
        read_network(dump_torch_file(checkpoints.export_face_transformer_weights(original))),
        torch.rand(2, 3, 112, 112),
    )
    assert imported.config == original.config
    torch.testing.assert_close(imported(2 * crops - 1), original(255 * crops), atol=1e-5, rtol=0)


@pytest.mark.parametrize("variant", ["ir_se", "iresnet"])
def test_arcface_round_trips_with_data_parallel_prefix(variant):
    network = make_recogniser(variant)
    weights = {f"module.{k}": v for k, v in checkpoints.export_arcface_weights(network).items()}
    imported = read_network(dump_torch_file(weights))
    assert imported.config == network.config
    torch.testing.assert_close(imported.state_dict(), network.state_dict())


@pytest.mark.filterwarnings("error")
def test_pickled_tensor_view_keeps_its_offset_and_strides():
    view = torch.arange(24.0).view(4, 6)[1:, 2::2].T
    assert torch.equal(load_pickle(io.BytesIO(pickle.dumps(view))), view)


def test_import_does_not_consume_the_global_random_state():
    data = dump_torch_file(checkpoints.export_arcface_weights(make_recogniser()))
    initial_state = torch.get_rng_state()
    read_network(data)
    read_network(PICKLE)
    assert torch.equal(torch.get_rng_state(), initial_state)


def test_non_finite_weights_are_rejected_by_key():
    generator = make_generator()
    generator.mapping.w_avg[0] = torch.nan
    with pytest.raises(BadCheckpoint, match=r"mapping\.w_avg contains NaN"):
        read_network(dump_nvidia_pickle(generator))


class MkdirOnUnpickle:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


class NestedTorchFile:
    """A torch file nested in a plain pickle, which is how NVIDIA's pickles store tensors."""

    def __init__(self, content):
        self.data = dump_torch_file(content, _use_new_zipfile_serialization=False)

    def __reduce__(self):
        return torch.storage._load_from_bytes, (self.data,)


@pytest.mark.parametrize(
    "write", [pickle.dumps, dump_torch_file, lambda x: pickle.dumps(NestedTorchFile(x))]
)
def test_unknown_global_is_rejected_by_name_and_not_called(write, tmp_path):
    with pytest.raises(BadCheckpoint, match=r"references '\w+\.mkdir'"):
        read_network(write({"G_ema": MkdirOnUnpickle(tmp_path / "made")}))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "damaged"),
        (PICKLE[: len(PICKLE) // 2], "damaged"),
        (b"<!DOCTYPE html>", "web page"),
        (dump_torch_file({"weight": torch.ones(1)}), "contains no StyleGAN2"),
        (pickle.dumps(np.array([None])), r"numpy\.dtype\(O"),
    ],
    ids=range(5),
)
def test_invalid_file_is_rejected_with_its_cause(data, cause):
    with pytest.raises(BadCheckpoint, match=cause):
        read_network(data)


@given(st.integers(0, len(PICKLE) - 1))
def test_truncated_file_is_rejected(length):
    with pytest.raises(BadCheckpoint):
        read_network(PICKLE[:length])


def test_imported_generator_generates_and_swaps(tmp_path, source, target):
    assert import_bytes(PICKLE, tmp_path / "model") == "generator"
    library = ExtSwap(tmp_path / "model")
    assert library.runner.components.info.borrowed == ["identity", "landmarks"]
    expected = images_to_pixels(GENERATOR(sample_z(5, 16)[None], 0.7))[0].numpy()
    assert np.abs(get_pixels(library.generate(5, format="png").data) - expected).max() <= 1

    import_bytes(
        dump_torch_file(checkpoints.export_arcface_weights(make_recogniser())), tmp_path / "model"
    )
    library = ExtSwap(tmp_path / "model")
    assert library.runner.components.recogniser.config.embedding_dim == 24
    assert library.swap(source, target, refine_steps=2, output="aligned").width == 32


def test_import_does_not_overwrite_a_network(tmp_path):
    import_bytes(PICKLE, tmp_path / "model")
    with pytest.raises(InvalidParameter, match="would be lost"):
        import_bytes(dump_rosinality_file(GENERATOR), tmp_path / "model")


@pytest.fixture
def mirror():
    """Serves the pickle at /complete, a truncated response at /truncated, and 404 at /missing."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(404 if self.path == "/missing" else 200)
            self.send_header("Content-Length", len(PICKLE))
            self.end_headers()
            self.wfile.write(PICKLE if self.path == "/complete" else PICKLE[:1000])

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_pull_shows_the_licence_and_is_atomic(mirror, tmp_path, monkeypatch, start_service):
    monkeypatch.setenv("EXTSWAP_MODELS_DIR", str(models_directory := tmp_path / "models"))

    def run_models_command(*arguments):
        return CliRunner().invoke(app, ["models", *arguments])

    for path in ("/truncated", "/missing"):
        failed = run_models_command("pull", "ffhq-1024", "--mirror", mirror + path)
        assert isinstance(failed.exception, BadCheckpoint)
        assert "research or evaluation only" in failed.stdout
        assert list(models_directory.iterdir()) == []
    with pytest.raises(BadBundle, match="extswap models pull ffhq-1024"):
        ExtSwap("ffhq-1024")

    assert (
        "100%" in run_models_command("pull", "ffhq-1024", "--mirror", mirror + "/complete").stderr
    )
    assert "ffhq-1024\t32 px" in run_models_command("list").stdout
    service = start_service(model="ffhq-1024", devices="cpu").wait_until_ready()
    assert open_bytes(service.http.post("/generate").content).size == (32, 32)
