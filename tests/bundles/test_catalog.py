"""Model lookup, inheritance from the starter, latent tags and archived generators."""

import shutil
from pathlib import Path

import pytest

from extswap.bundles.catalog import (
    STARTER_DIRECTORY,
    find_archived_generators,
    find_bundle,
    get_model_info,
)
from extswap.bundles.manifest import Networks, read_manifest
from extswap.bundles.store import Bundle, save_bundle, write_manifest
from extswap.errors import BadBundle
from support.checkpoints import make_generator, make_recogniser, save_bundle_with_archive

# The starter's manifest in each release, without its training record.
RELEASED_MANIFESTS = Path(__file__).with_name("released_manifests")
STARTER_ARCHIVES = {"28b9919505eb262a": STARTER_DIRECTORY / "earlier"}


@pytest.mark.parametrize(
    ("release", "fingerprint", "latent_tag", "archives"),
    [
        ("0.1", "65ea7c9fe9c7cf74", "26e915b6e723a6dd", {}),
        ("0.2", "fda7d789083cc6be", "28b9919505eb262a", {}),
        ("0.3", "eb75c6975dc271af", "28b9919505eb262a", {}),
        ("0.4", "8c1245873a124588", "4772d03f010078f1", STARTER_ARCHIVES),
        ("0.5", "bdf2b7fa8943b7d6", "4772d03f010078f1", STARTER_ARCHIVES),
    ],
)
def test_copy_of_a_released_starter_keeps_its_fingerprint_tag_and_archives(
    tmp_path, release, fingerprint, latent_tag, archives
):
    shutil.copyfile(RELEASED_MANIFESTS / f"{release}.json", tmp_path / "manifest.json")
    info = get_model_info(tmp_path)
    assert (info.fingerprint, info.generator_fingerprint) == (fingerprint, latent_tag)
    assert find_archived_generators(tmp_path) == archives

    manifest = read_manifest(tmp_path)  # the same holds for a bundle with only that generator
    manifest.networks = Networks(generator=manifest.networks.generator)
    write_manifest(tmp_path, manifest)
    assert get_model_info(tmp_path).generator_fingerprint == latent_tag
    assert find_archived_generators(tmp_path) == archives


def test_starter_has_its_fingerprint_and_the_tag_of_release_0_5():
    info = get_model_info(STARTER_DIRECTORY)
    assert info.fingerprint == "a7c6aafaff400030"
    assert info.generator_fingerprint == "4772d03f010078f1"
    assert find_archived_generators(STARTER_DIRECTORY) == STARTER_ARCHIVES


def test_bundle_that_inherits_the_generator_inherits_its_tag_and_archives(tmp_path):
    save_bundle(tmp_path, {"recogniser": make_recogniser()}, name="", licence="")
    assert get_model_info(tmp_path).generator_fingerprint == "4772d03f010078f1"
    assert find_archived_generators(tmp_path) == STARTER_ARCHIVES


def test_bundle_with_another_generator_inherits_no_tag_or_archives(tmp_path):
    bundle = save_bundle(tmp_path, {"generator": make_generator()}, name="", licence="")
    assert get_model_info(tmp_path).generator_fingerprint == bundle.manifest.networks.fingerprint
    assert find_archived_generators(tmp_path) == {}


def test_any_bundle_can_declare_a_latent_tag_and_archives(tmp_path):
    archive_tag = save_bundle_with_archive(tmp_path, "previous")
    manifest = read_manifest(tmp_path)
    manifest.latent_tags = {manifest.networks.fingerprint: "0123456789abcdef"}
    write_manifest(tmp_path, manifest)
    assert get_model_info(tmp_path).generator_fingerprint == "0123456789abcdef"
    assert find_archived_generators(tmp_path) == {archive_tag: tmp_path / "previous"}


def test_mapper_is_inherited_only_with_the_networks_that_it_was_trained_with(tmp_path):
    def get_network_names(**networks):
        save_bundle(tmp_path, networks, name="x", licence="")
        return get_model_info(tmp_path).networks

    starter = Bundle(STARTER_DIRECTORY)
    assert "mapper" in get_network_names(recogniser=make_recogniser())
    assert "mapper" not in get_network_names(identity=starter.load("identity"))
    with pytest.raises(BadBundle, match="has a mapper, but not"):
        get_network_names(mapper=starter.load("mapper"))


def test_unknown_model_error_lists_the_known_models(tmp_path):
    with pytest.raises(BadBundle, match="starter"):
        find_bundle("no-such-model", tmp_path)
