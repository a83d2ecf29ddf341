"""Data parallelism under `torchrun`. Every function also works in a single process.

Gradients are averaged manually. DistributedDataParallel does not support trainers that run a
network twice in a step, freeze it for a phase, or differentiate through a gradient.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import Tensor
from torch import distributed as dist

from extswap.errors import InvalidParameter
from extswap.runtime.devices import resolve_device

COLLECTIVE_TIMEOUT = timedelta(hours=2)  # other ranks wait while rank 0 reads a reference set


def get_world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def get_rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def is_main_rank() -> bool:
    return get_rank() == 0


def get_local_batch_size(global_batch_size: int) -> int:
    world_size = get_world_size()
    if global_batch_size % world_size:
        raise InvalidParameter(
            f"Must be a multiple of the process count ({world_size}), got {global_batch_size}.",
            "--batch",
        )
    return global_batch_size // world_size


def get_step_seed(seed: int, step: int) -> int:
    """This rank's seed for one step, so that a resumed run repeats an uninterrupted run's draws."""
    return (seed * 1_000_000_007 + step * get_world_size() + get_rank()) % 2**32


@contextmanager
def join_process_group(device_name: str | None) -> Iterator[torch.device]:
    """Join the process group if `torchrun` started this process. Yields this rank's device."""
    device, local_rank = resolve_device(device_name), os.environ.get("LOCAL_RANK")
    if device.type == "cuda":
        device = resolve_device(f"cuda:{local_rank}") if local_rank else device
        torch.cuda.set_device(device.index or 0)
    if local_rank:
        backend = "nccl" if device.type == "cuda" else "gloo"
        dist.init_process_group(backend, timeout=COLLECTIVE_TIMEOUT)
    yield device
    if local_rank:
        dist.destroy_process_group()


@torch.no_grad()
def average_tensors(tensors: list[Tensor]) -> None:
    """Average over the ranks, in place, with a single all-reduce."""
    if get_world_size() == 1 or not tensors:
        return
    flat = torch.cat([tensor.flatten() for tensor in tensors])
    dist.all_reduce(flat)
    means = (flat / get_world_size()).split([tensor.numel() for tensor in tensors])
    for tensor, mean in zip(tensors, means, strict=True):
        tensor.copy_(mean.view(tensor.shape))


@torch.no_grad()
def broadcast_tensors(tensors: Iterable[Tensor]) -> None:
    """Overwrite `tensors` with rank 0's."""
    if get_world_size() == 1:
        return
    for tensor in tensors:
        contiguous = tensor.contiguous()
        dist.broadcast(contiguous, 0)
        tensor.copy_(contiguous)


def is_equal_on_all_ranks(value: object) -> bool:
    values = [value] * get_world_size()
    if get_world_size() > 1:
        dist.all_gather_object(values, value)
    return all(other == value for other in values)


def wait_for_all_ranks() -> None:
    if get_world_size() > 1:
        dist.barrier()
