"""Conversion of a result to an HTTP response: an image, a ZIP archive or JSON."""

import base64
import io
import zipfile
from typing import Any

from fastapi import Response
from pydantic import BaseModel

from extswap.api.schemas import EncodedPicture, EncodedProjection, Faces, Images, JobState
from extswap.schemas.face_set import iterate_face_set_files
from extswap.schemas.results import Picture, Result

# OpenAPI descriptions, for the `responses` argument of routes
BINARY_CONTENT = {"schema": {"type": "string", "format": "binary"}}
JOB_RESPONSES: dict[int | str, dict[str, Any]] = {
    202: {"description": "The created job, with `Prefer: respond-async`.", "model": JobState}
}
IMAGE_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "One image, a ZIP of several, or JSON with `Accept: application/json`.",
        "content": dict.fromkeys(
            ["image/jpeg", "image/png", "image/webp", "video/mp4", "application/zip"],
            BINARY_CONTENT,
        ),
    }
}


def build_result_response(result: Result, accept: str) -> Response:
    """`accept` is the value of the request's Accept header."""
    if projection := result.projection:
        fields = dict(projection) | {"reconstruction": _encode_base64(projection.reconstruction)}
        return _build_json_response(EncodedProjection(**fields))
    if not result.images:
        return _build_json_response(Faces(faces=result.faces))
    if _prefers_json(accept):
        return _build_json_response(Images(images=list(map(_encode_base64, result.images))))
    if len(result.images) > 1:
        return _build_zip_response(result.images)
    return _build_image_response(result.images[0])


def _prefers_json(accept: str) -> bool:
    """Some clients always list JSON, so it is chosen only without image, video or wildcard."""
    media_types = {entry.partition(";")[0].strip().lower() for entry in accept.split(",")}
    return "application/json" in media_types and not any(
        media_type.startswith(("image/", "video/", "*/")) for media_type in media_types
    )


def _encode_base64(picture: Picture) -> EncodedPicture:
    return EncodedPicture(**dict(picture) | {"data": base64.b64encode(picture.data).decode()})


def _build_json_response(body: BaseModel) -> Response:
    return Response(body.model_dump_json(), media_type="application/json")


def _build_zip_response(pictures: list[Picture]) -> Response:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in iterate_face_set_files(pictures):
            archive.writestr(name, data)
    headers = {"Content-Disposition": 'attachment; filename="faces.zip"'}
    return Response(buffer.getvalue(), headers=headers, media_type="application/zip")


def _build_image_response(picture: Picture) -> Response:
    labels = {"X-Seed": picture.seed, "X-Age": picture.age, "X-Gender": picture.gender}
    headers = {name: str(value) for name, value in labels.items() if value is not None}
    return Response(picture.data, headers=headers, media_type=picture.media_type)
