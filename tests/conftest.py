import os

import pytest
import timm
import torch
from hypothesis import settings
from PIL import Image

from extswap import ExtSwap
from extswap.bundles.catalog import STARTER_DIRECTORY
from extswap.bundles.store import Bundle, save_bundle
from support import interfaces
from support.images import encode_bytes, open_bytes
from support.processes import RedisServer, Service

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
for name in [name for name in os.environ if name.startswith("EXTSWAP_")]:
    if name != "EXTSWAP_DETECTOR_MODEL":
        del os.environ[name]


@pytest.fixture(autouse=True)
def seed_torch():
    """Make each test's random numbers independent of the test order."""
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def library():
    return ExtSwap(device="cpu")


@pytest.fixture(scope="session")
def fusionless_library(tmp_path_factory):
    """The starter's networks except `fusion`, like a bundle of an earlier release."""
    starter, directory = Bundle(STARTER_DIRECTORY), tmp_path_factory.mktemp("fusionless")
    names = starter.manifest.networks.present.keys() - {"fusion"}
    save_bundle(directory, {name: starter.load(name) for name in names}, name="b", licence="")
    return ExtSwap(directory, device="cpu")


@pytest.fixture(scope="session")
def portraits(library):
    """Eight generated adults at 256 px."""
    adults = [face for face in library.generate_many(48, 0, format="png") if face.age > 28]
    return [open_bytes(f.data).resize((256, 256), Image.Resampling.LANCZOS) for f in adults[:8]]


@pytest.fixture(scope="session")
def source(portraits):
    return encode_bytes(portraits[0])


@pytest.fixture(scope="session")
def target(portraits):
    return encode_bytes(portraits[1])


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """One service with default settings, for tests that do not change its state."""
    instance = Service(tmp_path_factory.mktemp("service"), devices="cpu")
    yield instance.wait_until_ready()
    instance.close()


@pytest.fixture
def start_service(tmp_path):
    """A function that starts services, which are closed after the test."""
    services = []

    def start_process(*arguments, **options):
        services.append(Service(tmp_path / f"process{len(services)}", *arguments, **options))
        return services[-1]

    yield start_process
    for process in services:
        process.close()


@pytest.fixture
def redis_server(tmp_path):
    server = RedisServer(tmp_path)
    yield server
    server.stop()


@pytest.fixture(params=["library", "http", "cli"])
def interface(request, library, tmp_path):
    if request.param == "http":
        return interfaces.HttpInterface(request.getfixturevalue("service").http)
    return (
        interfaces.LibraryInterface(library)
        if request.param == "library"
        else interfaces.CliInterface(tmp_path)
    )


@pytest.fixture
def without_pretrained_weights(monkeypatch):
    """Make timm create models without pretrained weights."""
    create_model = timm.create_model
    monkeypatch.setattr(
        timm, "create_model", lambda *a, **k: create_model(*a, **k | {"pretrained": False})
    )
    yield
    torch.set_flush_denormal(False)


@pytest.fixture(scope="session")
def data(library, tmp_path_factory):
    """Sixteen aligned faces with ages and genders, but no landmarks."""
    directory = tmp_path_factory.mktemp("faces")
    faces = [face for face in library.generate_many(40, 0) if face.age > 20][:16]
    rows = ["file,age,gender", *(f"{f.seed}.jpg,{f.age},{f.gender}" for f in faces)]
    (directory / "labels.csv").write_text("\ufeff" + "\r\n".join(rows))
    for face in faces:
        open_bytes(face.data).resize((256, 256)).save(directory / f"{face.seed}.jpg")
    return directory


@pytest.fixture(scope="session")
def projection(library, target):
    return library.project(target, steps=25, format="png")
