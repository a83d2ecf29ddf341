"""A script that fails if importing or using extswap changes process-wide state.

Its argument is the path of a HEIC photo.
"""

import logging
import os
import pickle
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import torch
from PIL import Image


def capture_state():
    with ThreadPoolExecutor(1) as executor:
        default_thread_count = executor.submit(torch.get_num_threads).result()
    return {
        **{f"environment variable {name}": value for name, value in os.environ.items()},
        "torch threads": (torch.get_num_threads(), default_thread_count),
        "torch RNG": torch.get_rng_state().tolist(),
        "numpy RNG": pickle.dumps(np.random.get_state()),
        "OpenCV threads": cv2.getNumThreads(),
        "HEIF opener": ("HEIF" in Image.OPEN, ".heic" in Image.EXTENSION),
        "logging": (logging.root.level, list(logging.root.handlers), logging.root.manager.disable),
        "warning handler": warnings.showwarning,
    }


def record_warning_filters(violations):
    """Record the filters that extswap's modules add. Its dependencies add their own on import."""

    def wrap_function(function):
        def record_call(*arguments, **options):
            if (module := sys._getframe(1).f_globals["__name__"]).startswith("extswap"):
                violations.append(f"warning filter in {module}")
            return function(*arguments, **options)

        return record_call

    warnings.filterwarnings = wrap_function(warnings.filterwarnings)
    warnings.simplefilter = wrap_function(warnings.simplefilter)


def check_process_state(photo_path):
    violations = []

    def record_mallopt(event, arguments):
        if event == "ctypes.dlsym" and arguments[1] == "mallopt":
            violations.append("mallopt")

    sys.addaudithook(record_mallopt)
    record_warning_filters(violations)
    initial = capture_state()

    import extswap

    library = extswap.ExtSwap(device="cpu")
    library.swap(photo_path, photo_path)
    list(library.generate_many(3))
    final = capture_state()
    violations += [name for name in initial | final if initial.get(name) != final.get(name)]
    assert not violations, violations


if __name__ == "__main__":
    check_process_state(sys.argv[1])
