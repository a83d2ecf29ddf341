"""Process-wide configuration. Entry points call this; importing or using the library never does."""

import logging
import os
import sys
import warnings

from extswap.runtime.allocator import set_malloc_thresholds


def count_usable_cores() -> int:
    """The size of this process's CPU affinity mask, which a container's cpuset limits."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def get_cores_per_worker(worker_count: int) -> int:
    return max(1, count_usable_cores() // max(worker_count, 1))


def configure_process() -> None:
    """Set up any process that runs pipelines: a command or a worker."""
    set_malloc_thresholds(mmap_threshold_mb=32, trim_threshold_mb=128)
    # `ImageLimits.max_megapixels` replaces Pillow's warning about large images.
    warnings.filterwarnings("ignore", ".*could be decompression bomb")


def _configure_logging() -> None:
    import structlog  # imported late, to keep `extswap --help` fast

    processors: list[structlog.typing.Processor] = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper("iso"),
        structlog.processors.format_exc_info,
    ]
    structlog.configure(
        [*processors, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            structlog.processors.JSONRenderer(), foreign_pre_chain=processors
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.INFO, force=True)
    logging.captureWarnings(True)
    logging.getLogger("c2pa").setLevel(logging.WARNING)
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # it logs bytes of uploads


def configure_server_process() -> None:
    """Log JSON lines to standard error, and disable core dumps, which would contain uploads."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _configure_logging()
