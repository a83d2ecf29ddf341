"""Reads pickles without importing or calling the globals that they reference."""

import argparse
import io
import pickle
import re
from collections import OrderedDict
from typing import IO, Any

import numpy as np
import torch

from extswap.errors import BadCheckpoint

TORCH_MAGIC = (b"PK\x03\x04", b"l\xfc\x9cF\xf9 j\xa8P\x19")  # zip format, legacy format


def _make_forbidden_global_error(name: str) -> BadCheckpoint:
    return BadCheckpoint(f"The file references {name!r}, which is not an allowed global.")


class ObjectStub(dict):
    """Replaces a class that the file's author defined. It only stores the pickled state."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.update(state)


class DtypeStub:
    """Replaces `numpy.dtype`, which would also allow object arrays, that is, raw pointers."""

    def __init__(self, code: str, *flags: object):
        self.dtype = np.dtype(code)
        if self.dtype.kind not in "biuf":
            raise _make_forbidden_global_error(f"numpy.dtype({code})")

    def __setstate__(self, state: tuple) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class ArrayStub:
    """Replaces `numpy.ndarray`, and stores its values as an fp32 `tensor`."""

    def __setstate__(self, state: tuple) -> None:
        _, shape, dtype, is_fortran_order, data = state
        values = np.frombuffer(data, dtype.dtype).reshape(
            shape, order="F" if is_fortran_order else "C"
        )
        self.tensor = torch.tensor(values.astype(np.float32))


def _rebuild_tensor(storage: Any, offset: int, size: tuple, stride: tuple) -> torch.Tensor:
    return torch.empty(0, dtype=storage.dtype).set_(storage).as_strided(size, stride, offset)


def _load_torch_file(file: IO[bytes]) -> Any:
    try:
        with torch.serialization.safe_globals([argparse.Namespace]):
            return torch.load(file, "cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        if match := re.search(r"GLOBAL (\S+)", str(error)):
            raise _make_forbidden_global_error(match[1]) from None
        raise


class RestrictedUnpickler(pickle.Unpickler):
    """Resolves each allowed global to a new stub, so that a file cannot modify a shared object."""

    def find_class(self, module: str, name: str) -> Any:
        match f"{module}.{name}".replace("numpy._core", "numpy.core"):
            case "torch_utils.persistence._reconstruct_persistent_obj":
                return lambda record: record  # its `module_src` is never executed
            case "dnnlib.util.EasyDict" | "dnnlib.tflib.network.Network":
                return type(name, (ObjectStub,), {})
            case "torch.storage._load_from_bytes":
                return lambda data: _load_torch_file(io.BytesIO(data))
            case "torch._utils._rebuild_tensor_v2":
                return lambda *layout: _rebuild_tensor(*layout[:4])
            case "torch._utils._rebuild_parameter":
                return lambda data, *_: data
            case "collections.OrderedDict":
                return lambda *items: OrderedDict(*items)
            case "builtins.set":
                return lambda *items: set(*items)
            case "numpy.dtype":
                return lambda *arguments: DtypeStub(*arguments)
            case "numpy.core.multiarray.scalar":
                return lambda dtype, data: np.frombuffer(data, dtype.dtype).item()
            case "numpy.core.multiarray._reconstruct" | "numpy.ndarray":
                return lambda *_: ArrayStub()
        raise _make_forbidden_global_error(f"{module}.{name}")


def load_pickle(file: IO[bytes]) -> Any:
    """Loads a `torch.save` file, or a plain pickle such as NVIDIA's."""
    header = file.read(32)
    file.seek(0)
    if any(magic in header for magic in TORCH_MAGIC):
        return _load_torch_file(file)
    return RestrictedUnpickler(file).load()
