"""glibc's malloc parameters. They are process-wide, so only entry points set them."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8


def _set_malloc_option(option: int, value: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(option, value)


def set_malloc_thresholds(mmap_threshold_mb: int, trim_threshold_mb: int) -> None:
    """Keep freed tensors for reuse. By default the kernel takes them back and zeroes them again."""
    _set_malloc_option(M_MMAP_THRESHOLD, mmap_threshold_mb * 2**20)
    _set_malloc_option(M_TRIM_THRESHOLD, trim_threshold_mb * 2**20)


def limit_malloc_arenas() -> None:
    """Make all threads share one arena, and so its free memory. Call before starting a thread."""
    _set_malloc_option(M_ARENA_MAX, 1)
