import shutil

import pytest
from huggingface_hub.utils import filter_repo_objects

from extswap import ExtSwap
from extswap.bundles.catalog import find_archived_generators, find_bundle
from extswap.bundles.manifest import CODES_FILE
from extswap.bundles.store import save_bundle
from extswap.errors import BadBundle
from support.checkpoints import make_generator, save_bundle_with_archive


def list_files(directory):
    return {path.relative_to(directory).as_posix() for path in directory.rglob("*.*")}


def test_download_fetches_codes_and_archived_generators_but_no_other_files(tmp_path, monkeypatch):
    repository, snapshot = tmp_path / "repository", tmp_path / "snapshot"
    archive_tag = save_bundle_with_archive(repository, "previous")
    (repository / CODES_FILE).touch()
    expected_files = list_files(repository)
    (repository / "checkpoint.pt").touch()
    save_bundle(repository / "undeclared", {"generator": make_generator()}, name="", licence="")

    def copy_snapshot(repository_id, revision, allow_patterns):
        assert (repository_id, revision) == ("someone/faces", "v1")
        for name in filter_repo_objects(list_files(repository), allow_patterns=allow_patterns):
            (snapshot / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(repository / name, snapshot / name)
        return snapshot

    monkeypatch.setattr("huggingface_hub.snapshot_download", copy_snapshot)
    assert find_bundle("hf://someone/faces@v1", tmp_path) == snapshot
    assert list_files(snapshot) == expected_files
    assert find_archived_generators(snapshot) == {archive_tag: snapshot / "previous"}


def test_snapshot_cached_without_codes_opens_offline(tmp_path, monkeypatch):
    save_bundle(tmp_path, {"generator": make_generator()}, name="", licence="")

    def get_cached_snapshot(repository_id, revision, allow_patterns):
        if CODES_FILE in allow_patterns:
            raise FileNotFoundError  # a base class of the hub client's IncompleteSnapshotError
        return tmp_path

    monkeypatch.setattr("huggingface_hub.snapshot_download", get_cached_snapshot)
    assert find_bundle("hf://someone/faces", tmp_path) == tmp_path


def test_repository_loads_from_the_hub_cache(tmp_path, monkeypatch):
    repository, commit = tmp_path / "models--someone--faces", "a" * 40
    networks = {"generator": make_generator()}
    save_bundle(repository / "snapshots" / commit, networks, name="hub", licence="")
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert ExtSwap("hf://someone/faces").generate(1).width == 32
    with pytest.raises(BadBundle, match="Cannot download"):
        find_bundle("hf://someone/else", tmp_path)
    with pytest.raises(BadBundle, match="hf://owner/name"):
        find_bundle("someone/faces", tmp_path)
