"""The structure that every operation shares: `preprocess`, `step`, `postprocess`."""

from abc import ABC, abstractmethod
from typing import Generic, Protocol, TypeVar

from extswap.pipelines.optimizer import OptimizationState
from extswap.runtime.batch import RequestBatch
from extswap.schemas.results import Result
from extswap.schemas.slices import RequestSlice, RequestT, SliceResult


class ResumableState(Protocol):
    @property
    def optimization(self) -> OptimizationState | None: ...


StateT = TypeVar("StateT")
OutputT = TypeVar("OutputT")
ResumableStateT = TypeVar("ResumableStateT", bound=ResumableState)


class Pipeline(ABC, Generic[RequestT, StateT, OutputT]):
    """One operation on a batch of requests. It keeps no per-request state, so it is thread-safe."""

    @abstractmethod
    def preprocess(self, requests: RequestBatch[RequestT]) -> RequestBatch[StateT]:
        """Validate, decode and screen each request, and build its state."""

    @abstractmethod
    def step(self, states: list[StateT]) -> list[OutputT]:
        """Do one slice of the operation's main work, for all requests together.

        The other two phases may also run networks, for work that is needed only once.
        """

    @abstractmethod
    def postprocess(self, outputs: RequestBatch[OutputT]) -> RequestBatch[Result]:
        """Build and encode each request's result."""

    def run(self, slices: RequestBatch[RequestSlice[RequestT]]) -> RequestBatch[SliceResult]:
        states = self.preprocess(slices.map(lambda item: item.request))
        outputs = states.map_batched(self.step)
        return self.postprocess(outputs).map(SliceResult)


class ResumablePipeline(Pipeline[RequestT, ResumableStateT, ResumableStateT]):
    """An operation whose latent optimization can span several slices, on any workers.

    `preprocess` runs in the first slice, `resume` in each later one, and `postprocess` in the last.
    """

    @abstractmethod
    def resume(self, request: RequestT, resume_state: bytes) -> ResumableStateT:
        """Rebuild the state from the serialized `OptimizationState`."""

    def run(self, slices: RequestBatch[RequestSlice[RequestT]]) -> RequestBatch[SliceResult]:
        resumed, new = slices.partition(lambda item: item.resume_state)
        states = self.preprocess(new.map(lambda item: item.request))
        states |= resumed.map(lambda item: self.resume(item.request, item.resume_state))
        finished, unfinished = states.map_batched(self.step).partition(_is_finished)
        return self.postprocess(finished).map(SliceResult) | unfinished.map(_suspend)


def _is_finished(state: ResumableState) -> bool:
    return state.optimization is None or state.optimization.is_finished


def _suspend(state: ResumableState) -> SliceResult:
    assert state.optimization
    return SliceResult(Result(), state.optimization.to_bytes())
