"""Per-request error isolation: requests run together, and each fails on its own."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from typing import Generic, TypeVar

from extswap.errors import ExtswapError
from extswap.runtime.threads import ThreadPool

Value = TypeVar("Value")
Output = TypeVar("Output")


def map_groups(
    function: Callable[[list[Value]], Sequence[Output]], groups: Sequence[Sequence[Value]]
) -> list[list[Output]]:
    """Call a batched `function` once on the items of all `groups`, and regroup its outputs."""
    items = [item for group in groups for item in group]
    outputs = iter(function(items) if items else [])
    return [list(islice(outputs, len(group))) for group in groups]


def _call_or_catch(function: Callable[[Value], Output], value: Value) -> Output | ExtswapError:
    try:
        return function(value)
    except ExtswapError as error:
        return error.with_traceback(None)  # it would keep decoded images alive until a GC run


class RequestBatch(Generic[Value]):
    """For each request, its current value or the error that ended it.

    Each `map` method returns a new batch, and skips the requests that have failed.
    """

    def __init__(self, outcomes: Iterable[tuple[int, Value | ExtswapError]], threads: ThreadPool):
        """`outcomes` pairs each with its request's index."""
        self._outcomes = dict(outcomes)
        self._values = {k: v for k, v in self._outcomes.items() if not isinstance(v, ExtswapError)}
        self._threads = threads

    @property
    def outcomes(self) -> list[Value | ExtswapError]:
        return [self._outcomes[index] for index in sorted(self._outcomes)]

    def map_batched(
        self, function: Callable[[list[Value]], Sequence[Output | ExtswapError]]
    ) -> "RequestBatch[Output]":
        """Call `function` once with all values. An exception from it fails the whole batch."""
        outputs = function(list(self._values.values())) if self._values else []
        errors = [(k, v) for k, v in self._outcomes.items() if isinstance(v, ExtswapError)]
        return RequestBatch([*errors, *zip(self._values, outputs, strict=True)], self._threads)

    def map(self, function: Callable[[Value], Output]) -> "RequestBatch[Output]":
        """Call `function` on each value. An `ExtswapError` from it fails only that request."""
        return self.map_batched(lambda values: [_call_or_catch(function, v) for v in values])

    def map_concurrently(self, function: Callable[[Value], Output]) -> "RequestBatch[Output]":
        """Like `map`, on the host threads."""
        return self.map_batched(partial(self._threads.map_host, partial(_call_or_catch, function)))

    def partition(
        self, predicate: Callable[[Value], object]
    ) -> tuple["RequestBatch[Value]", "RequestBatch[Value]"]:
        """The requests that match `predicate`, and all others. `|` joins them again."""
        matching = {index: value for index, value in self._values.items() if predicate(value)}
        others = [item for item in self._outcomes.items() if item[0] not in matching]
        return RequestBatch(matching.items(), self._threads), RequestBatch(others, self._threads)

    def __or__(self, other: "RequestBatch[Value]") -> "RequestBatch[Value]":
        return RequestBatch(sorted((self._outcomes | other._outcomes).items()), self._threads)
