"""The unit of scheduling: a bounded part of a request, which any worker can run."""

from dataclasses import dataclass, field
from typing import Generic, TypeVar

from extswap.schemas.requests import Request
from extswap.schemas.results import Result

RequestT = TypeVar("RequestT", bound=Request)


@dataclass(frozen=True)
class RequestSlice(Generic[RequestT]):
    """`resume_state` is that of the previous slice's result. It never comes from a client."""

    request: RequestT
    resume_state: bytes = field(default=b"", repr=False)


@dataclass(frozen=True)
class SliceResult:
    """While an optimization is unfinished, `result` is empty and `resume_state` is not."""

    result: Result
    resume_state: bytes = field(default=b"", repr=False)
