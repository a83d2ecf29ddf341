"""Face swapping with ExtSwap, and face generation and projection with StyleGAN2."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from extswap.errors import ExtswapError

if TYPE_CHECKING:
    from extswap.client import Client
    from extswap.library import ExtSwap
    from extswap.schemas.latents import Latent

__all__ = ["Client", "ExtSwap", "ExtswapError", "Latent"]
_LAZY_MODULES = {"Client": "client", "ExtSwap": "library", "Latent": "schemas.latents"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the CLI, the API and `Client` start without torch."""
    if name in _LAZY_MODULES:
        return getattr(import_module(f"extswap.{_LAZY_MODULES[name]}"), name)
    raise AttributeError(f"module 'extswap' has no attribute {name!r}")
