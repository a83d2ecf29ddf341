"""The Python library: the service's pipelines in the caller's process."""

import os
from collections.abc import Iterator
from typing import Any

from extswap.errors import BadSetting
from extswap.operations import Operations, ProgressCallback
from extswap.pipelines.runner import PipelineRunner
from extswap.schemas.requests import Request
from extswap.schemas.results import Result
from extswap.settings import load_settings


class ExtSwap(Operations):
    """Keyword arguments are settings by their lower-case names, and override the environment.

    It runs on one device: `device`, or else the first of the `devices` setting.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        device: str | None = None,
        **settings: Any,
    ):
        if device and settings.get("devices") not in (None, device):
            detail = f"Got both device={device!r} and devices={settings['devices']!r}. Pass one."
            raise BadSetting(detail, "device")
        settings["devices"] = device or settings.get("devices")
        self.settings = load_settings(model=model and os.fspath(model), **settings)
        self.max_file_bytes = self.settings.max_file_bytes
        self.runner = PipelineRunner(self.settings, next(iter(self.settings.devices), None))

    def _iterate_results(
        self, request: Request, progress: ProgressCallback | None
    ) -> Iterator[Result]:
        for fraction, slice_result in self.runner.run_request(request):
            if progress:
                progress(fraction)
            if not slice_result.resume_state:
                yield slice_result.result
