"""Fixtures that several image test modules share."""

import pytest

from extswap import ExtSwap
from support import interfaces
from support.images import encode_bytes, make_scene


@pytest.fixture(scope="session")
def photo(portraits):
    return make_scene((320, 272), (portraits[1], 256, 10, 6))


@pytest.fixture(scope="session")
def reference_result(library, source, photo):
    return library.swap(source, encode_bytes(photo), format="png").data


@pytest.fixture
def configure_interface(interface, start_service, monkeypatch):
    """A function that returns an interface of the same type with the given settings."""

    def configure(**settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"EXTSWAP_{name.upper()}", str(value))
        if isinstance(interface, interfaces.HttpInterface):
            return interfaces.HttpInterface(start_service().wait_until_ready().http)
        return (
            interfaces.LibraryInterface(ExtSwap())
            if isinstance(interface, interfaces.LibraryInterface)
            else interface
        )

    return configure
