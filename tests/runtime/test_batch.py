"""Per-request error isolation."""

import gc
from contextlib import suppress

import pytest
import torch

from extswap.errors import NoFace, OutOfMemory
from extswap.images.decode import DecodedImage
from extswap.runtime.batch import RequestBatch, map_groups
from extswap.runtime.threads import ThreadPool
from support.processes import wait_until


def test_decoded_images_are_freed_without_garbage_collection(library, source, target, monkeypatch):
    def raise_out_of_memory(*_):
        raise torch.OutOfMemoryError

    def count_decoded_images():
        return sum(type(item) is DecodedImage for item in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        initial_count = count_decoded_images()
        library.swap(source, target)
        assert count_decoded_images() == initial_count
        monkeypatch.setattr(library.runner.components.landmarks, "forward", raise_out_of_memory)
        with suppress(OutOfMemory):
            library.swap(source, target)
        wait_until(lambda: count_decoded_images() == initial_count)
    finally:
        gc.enable()


def make_batch(values):
    return RequestBatch(enumerate(values), ThreadPool(core_count=2, team_count=0))


@pytest.mark.parametrize("method", [RequestBatch.map, RequestBatch.map_concurrently])
def test_error_fails_only_its_request_and_skips_later_stages(method):
    error = NoFace("No face was found.")

    def double_or_raise(value):
        if value == 2:
            raise error
        return 2 * value

    batch = method(make_batch([1, 2, 3]), double_or_raise)
    assert batch.map_batched(lambda values: [v + 1 for v in values]).outcomes == [3, error, 7]
    with pytest.raises(ZeroDivisionError):
        method(make_batch([1, 0]), lambda value: 1 / value)


def test_map_batched_is_not_called_if_all_requests_failed():
    error = NoFace("No face was found.")
    assert make_batch([error]).map_batched(pytest.fail).outcomes == [error]


def test_partition_and_join_restore_request_order():
    error = NoFace("No face was found.")
    odd, others = make_batch([2, 1, error, 4, 3]).partition(lambda value: value % 2)
    assert (odd.outcomes, others.outcomes) == ([1, 3], [2, error, 4])
    assert (odd.map(str) | others).outcomes == [2, "1", error, 4, "3"]


def test_map_groups_calls_function_once_and_restores_groups():
    groups = [[1, 2], [], [3]]
    assert map_groups(lambda items: [10 * x + len(items) for x in items], groups) == [
        [13, 23],
        [],
        [33],
    ]
