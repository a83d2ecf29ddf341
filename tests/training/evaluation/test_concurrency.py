"""Concurrent evaluation."""

import threading

import torch

from extswap_training.evaluation.concurrency import map_concurrently


def test_map_runs_two_items_at_once_on_half_of_the_cores():
    barrier, original_count = threading.Barrier(2, timeout=60), torch.get_num_threads()

    def get_thread_count(item):
        barrier.wait()
        return item, torch.get_num_threads()

    torch.set_num_threads(2)
    try:
        assert map_concurrently(get_thread_count, "abcd", 256, "test") == [(x, 1) for x in "abcd"]
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(original_count)
