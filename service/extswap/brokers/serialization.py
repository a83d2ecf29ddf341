"""MessagePack serialization of the requests and results that a broker stores."""

import msgpack

from extswap.schemas.base import Schema
from extswap.schemas.requests import REQUEST_ADAPTER, Request
from extswap.schemas.results import Result, merge_results


def serialize_message(message: Schema) -> bytes:
    return msgpack.packb(message.model_dump())


def deserialize_request(payload: bytes) -> Request:
    return REQUEST_ADAPTER.validate_python(msgpack.unpackb(payload))


def deserialize_results(payloads: list[bytes]) -> Result:
    """Merge the serialized results of a job's slices into one result."""
    return merge_results([Result.model_validate(msgpack.unpackb(payload)) for payload in payloads])
