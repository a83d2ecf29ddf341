"""Selecting faces by their index in an image.

An index counts only the detections that alignment accepts as faces, as `/detect` does.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from extswap.errors import NoFace, TooLarge
from extswap.faces.align import Box
from extswap.faces.analysis import AlignedFace, DetectedFace, FaceAnalyzer
from extswap.faces.overlap import exclude_other_faces
from extswap.images.decode import DecodedImage
from extswap.runtime.batch import map_groups

FaceSelector = int | Literal["all"]  # an index by size, where 0 is the largest face


class FaceSelection:
    """One image's selected faces. Construction detects, and `align_selections` aligns.

    Only the detections that the selection depends on are aligned. Errors name `field`.
    """

    def __init__(
        self,
        analyzer: FaceAnalyzer,
        image: DecodedImage,
        selector: FaceSelector,
        max_faces: int,
        field: str,
    ):
        self._analyzer = analyzer
        self._image = image
        self._selector = selector
        self._max_faces = max_faces
        self._field = field
        self._required_count = None if selector == "all" else selector + 1
        self._detected = analyzer.find_faces(image, self._required_count)
        self._is_search_complete = selector == "all"
        self._aligned: dict[Box, AlignedFace] = {}
        if not self.get_pending_faces():
            self._check_face_count()

    def get_pending_faces(self) -> list[DetectedFace]:
        """The detections to align next, assuming that none of them will be rejected."""
        required = selected = self._get_selected()
        if self._analyzer.verifies_faces:  # each larger detection decides the later indices
            required = self._get_candidates()[: self._required_count or self._max_faces + 1]
        bystanders = [other for face in selected for other in self._get_bystanders(face, selected)]
        by_box = {face.detection.box: face for face in [*required, *bystanders]}
        return [face for box, face in by_box.items() if box not in self._aligned]

    def add_aligned_faces(self, faces: Sequence[AlignedFace]) -> None:
        self._aligned |= {face.detection.box: face for face in faces}
        if not (self._is_search_complete or all(face.is_face for face in faces)):
            # Detection may have stopped early, at a count that included a rejected detection.
            self._detected, self._is_search_complete = self._analyzer.find_faces(self._image), True

    def get_faces(self) -> list[AlignedFace]:
        """At least one face. Each one's visibility excludes the unselected detections near it."""
        self._check_face_count()
        selected, faces = self._get_selected(), []
        for face in selected:
            own = self._aligned[face.detection.box]
            others = [self._aligned[x.detection.box] for x in self._get_bystanders(face, selected)]
            masks = [(other.visibility, other.transform) for other in others]
            visibility = exclude_other_faces(own.visibility, own.transform, masks)
            faces.append(replace(own, visibility=visibility))
        return faces

    def _get_candidates(self) -> list[DetectedFace]:
        """The detections that have not been rejected so far, in index order."""
        rejected = {box for box, face in self._aligned.items() if not face.is_face}
        return [face for face in self._detected if face.detection.box not in rejected]

    def _get_selected(self) -> list[DetectedFace]:
        """Empty if the selector does not fit the face count."""
        faces = self._get_candidates()
        if self._selector == "all":
            return faces if len(faces) <= self._max_faces else []
        return faces[self._selector : self._selector + 1]

    def _get_bystanders(
        self, face: DetectedFace, selected: Sequence[DetectedFace]
    ) -> list[DetectedFace]:
        """Rejected detections are included, because they can be faces that were not screened."""
        selected_ids = set(map(id, selected))
        others = (other for other in self._detected if id(other) not in selected_ids)
        return [other for other in others if other.detection.is_near(face.detection)]

    def _check_face_count(self) -> None:
        selector, count = self._selector, len(self._get_candidates())
        if not count:
            raise NoFace("No face was found in the image.", self._field)
        if selector != "all" and selector >= count:
            detail = f"The face index must be less than the face count ({count}), got {selector}."
            raise NoFace(detail, self._field)
        if selector == "all" and count > self._max_faces:
            is_exact = not self._analyzer.verifies_faces or count == self._max_faces + 1
            amount = count if is_exact else f"up to {count}"
            detail = f"The image has {amount} faces, over max_faces ({self._max_faces})."
            raise TooLarge(detail, self._field)


def align_selections(analyzer: FaceAnalyzer, selections: Sequence[FaceSelection]) -> None:
    """Align what all `selections` need in one batch. Only a rejection causes another batch."""
    while any(pending := [selection.get_pending_faces() for selection in selections]):
        aligned = map_groups(analyzer.align_faces, pending)
        for selection, faces in zip(selections, aligned, strict=True):
            selection.add_aligned_faces(faces)


def align_largest_face(analyzer: FaceAnalyzer, image: DecodedImage) -> AlignedFace:
    """Face 0 of `image`. Raises `NoFace` if there is none."""
    selection = FaceSelection(analyzer, image, 0, max_faces=1, field="image")
    align_selections(analyzer, [selection])
    return selection.get_faces()[0]
