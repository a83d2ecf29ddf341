import json

import pytest
import torch

from extswap.bundles.catalog import STARTER_DIRECTORY
from extswap.bundles.store import ARCHITECTURES, Bundle, save_bundle, save_network
from extswap.errors import BadBundle
from extswap.networks.generator import Generator, GeneratorConfig
from extswap.networks.mapper import Mapper, MapperConfig
from support.checkpoints import make_recogniser


@pytest.fixture
def mapper():
    return Mapper(MapperConfig(4, 4, 8, 2, 4))


@pytest.fixture
def bundle(tmp_path, mapper):
    return save_bundle(tmp_path, {"mapper": mapper}, name="tiny", licence="none")


def read_manifest_json(bundle):
    return json.loads((bundle.directory / "manifest.json").read_text())


def update_manifest(bundle, **fields):
    (bundle.directory / "manifest.json").write_text(json.dumps(read_manifest_json(bundle) | fields))


def get_process_state():
    return (
        torch.get_rng_state().tolist(),
        torch.get_default_device(),
        torch.get_default_dtype(),
        torch.get_num_threads(),
        torch.is_grad_enabled(),
    )


def test_network_round_trips(bundle, mapper):
    loaded = bundle.load("mapper")
    assert loaded.config == mapper.config
    torch.testing.assert_close(loaded.state_dict(), mapper.state_dict(), atol=0, rtol=0)


def test_fingerprint_depends_on_weights_but_not_on_name_or_licence(bundle, mapper, tmp_path):
    def compute_fingerprint():
        copy = save_bundle(tmp_path / "copy", {"mapper": mapper}, name="copy", licence="")
        return copy.manifest.networks.fingerprint

    assert compute_fingerprint() == bundle.manifest.networks.fingerprint
    mapper.w_avg += 1
    assert compute_fingerprint() != bundle.manifest.networks.fingerprint


def test_optional_config_fields_are_omitted_at_their_default(bundle):
    expected_fields = {"identity_dim", "attribute_dim", "width", "num_ws", "w_dim"}
    assert set(bundle.manifest.networks.mapper.config) == expected_fields
    generator = Generator(GeneratorConfig(8, 4, 4, channel_max=4, conv_clamp=None))
    config = save_network(bundle.directory, "generator", generator).config
    assert not {"mapping_width", "detour_width"} & set(config)
    assert config["conv_clamp"] is None


def test_saved_manifest_has_only_the_fields_of_release_0_1(bundle):
    expected_fields = {"format_version", "name", "licence", "networks", "training"}
    assert set(read_manifest_json(bundle)) == expected_fields


@pytest.mark.parametrize("directory", [STARTER_DIRECTORY, STARTER_DIRECTORY / "earlier"])
def test_shipped_bundle_keeps_its_fingerprint_when_saved_again(directory, tmp_path):
    original = Bundle(directory)
    networks = {name: original.load(name) for name in original.manifest.networks.present}
    copy = save_bundle(tmp_path, networks, name="copy", licence="")
    assert copy.manifest.networks.fingerprint == original.manifest.networks.fingerprint


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_load_gives_a_frozen_fp32_network_and_changes_no_process_state(name, tmp_path):
    bundle = Bundle(STARTER_DIRECTORY)
    if name == "recogniser":  # the starter has none
        bundle = save_bundle(
            tmp_path, {name: make_recogniser()}, name="", licence="", half_names=[name]
        )
    initial_state = get_process_state()
    network = bundle.load(name)
    assert get_process_state() == initial_state
    assert all(tensor.is_cpu for tensor in [*network.parameters(), *network.buffers()])
    assert all(p.dtype == torch.float32 and not p.requires_grad for p in network.parameters())


def test_starter_generator_has_at_least_256_px():
    assert Bundle(STARTER_DIRECTORY).load("generator").config.resolution >= 256


def test_starter_is_smaller_than_64_mb():
    assert sum(path.stat().st_size for path in STARTER_DIRECTORY.rglob("*")) < 64e6


def test_load_rejects_damaged_weights(bundle):
    (bundle.directory / "mapper.safetensors").write_bytes(b"version https://git-lfs")
    with pytest.raises(BadBundle, match=r"mapper\.safetensors is missing or damaged"):
        bundle.load("mapper")


def test_load_rejects_weights_that_do_not_match_the_config(bundle):
    bundle.manifest.networks.mapper.config["width"] = 9
    with pytest.raises(BadBundle, match="does not match the config"):
        bundle.load("mapper")


def test_load_rejects_a_missing_network(bundle):
    with pytest.raises(BadBundle, match="no generator"):
        bundle.load("generator")


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("format_version", 2),
        ("latent_tags", {"0" * 16: "not a tag"}),
        *[("archived_generators", [name]) for name in ("..", "../other", "/other", "*", "")],
    ],
)
def test_invalid_manifest_field_is_rejected(bundle, field, value):
    update_manifest(bundle, **{field: value})
    with pytest.raises(BadBundle, match=field):
        Bundle(bundle.directory)
