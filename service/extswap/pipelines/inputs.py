"""From uploads to aligned faces. Every face that is swapped or projected is screened here."""

from collections.abc import Callable
from functools import partial
from typing import Generic, NamedTuple

from extswap.errors import NoFace
from extswap.faces.analysis import AlignedFace, FaceAnalyzer
from extswap.faces.geometry import compute_yaw_degrees
from extswap.faces.selection import FaceSelection, FaceSelector, align_selections
from extswap.images.decode import DecodedImage, decode_image
from extswap.images.limits import ImageLimits
from extswap.images.screening import ContentScreen
from extswap.runtime.batch import RequestBatch
from extswap.runtime.stages import time_stage
from extswap.schemas.slices import RequestT

MAX_YAW_DEGREES = 48  # a full profile, which hides the far eye and cheek, measures 49 or more


class FaceQuery(NamedTuple):
    field: str  # the request's upload
    selector: FaceSelector
    screen_content: bool = True  # ages are always screened
    limit_yaw: bool = False  # for a face into which a generated one is blended


class RequestFaces(NamedTuple, Generic[RequestT]):
    request: RequestT
    faces: dict[str, list[AlignedFace]]  # by field


class _RequestSelections(NamedTuple, Generic[RequestT]):
    request: RequestT
    selections: dict[FaceQuery, FaceSelection]


def _check_yaw(faces: list[AlignedFace], query: FaceQuery) -> None:
    for index, face in enumerate(faces, 0 if query.selector == "all" else query.selector):
        if (yaw := compute_yaw_degrees(face.points.numpy())) > MAX_YAW_DEGREES:
            raise NoFace(
                f"Face {index} is in profile and cannot be swapped: its yaw must be at most "
                f"{MAX_YAW_DEGREES} degrees, got {yaw:.1f}.",
                query.field,
            )


class FaceLoader:
    def __init__(
        self, analyzer: FaceAnalyzer, screen: ContentScreen, limits: ImageLimits, max_faces: int
    ):
        self._analyzer = analyzer
        self._screen = screen
        self._limits = limits
        self._max_faces = max_faces

    def decode_upload(self, data: bytes, field: str) -> DecodedImage:
        with time_stage("decode"):
            return decode_image(data, field, self._limits)

    def load_faces(
        self, requests: RequestBatch[RequestT], get_queries: Callable[[RequestT], list[FaceQuery]]
    ) -> RequestBatch[RequestFaces[RequestT]]:
        """Decode and detect each request's uploads, align all faces in one batch, and screen."""
        detected = requests.map_concurrently(partial(self._detect_faces, get_queries))
        return detected.map_batched(self._align_faces).map_concurrently(self._screen_faces)

    def _detect_faces(
        self, get_queries: Callable[[RequestT], list[FaceQuery]], request: RequestT
    ) -> _RequestSelections[RequestT]:
        selections = {}
        for query in get_queries(request):
            image = self.decode_upload(request.uploads[query.field], query.field)
            selections[query] = FaceSelection(
                self._analyzer, image, query.selector, self._max_faces, query.field
            )
        return _RequestSelections(request, selections)

    def _align_faces(
        self, items: list[_RequestSelections[RequestT]]
    ) -> list[_RequestSelections[RequestT]]:
        align_selections(self._analyzer, [x for item in items for x in item.selections.values()])
        return items

    def _screen_faces(self, item: _RequestSelections[RequestT]) -> RequestFaces[RequestT]:
        selected = {query: selection.get_faces() for query, selection in item.selections.items()}
        for query, (first, *_) in selected.items():
            if query.screen_content:
                turns = first.detection.quarter_turns
                with time_stage("screen"):
                    self._screen.check_content(first.image, query.field, turns)
        for query, faces in selected.items():
            self._screen.check_ages([face.age for face in faces], query.field)
            if query.limit_yaw and self._analyzer.verifies_faces:
                _check_yaw(faces, query)
        return RequestFaces(item.request, {query.field: faces for query, faces in selected.items()})
