"""`/detect`: lists the faces in a photo."""

from extswap.faces.analysis import AlignedFace, DetectedFace, FaceAnalyzer
from extswap.pipelines.base import Pipeline
from extswap.pipelines.inputs import FaceLoader
from extswap.runtime.batch import RequestBatch, map_groups
from extswap.schemas.requests import DetectRequest
from extswap.schemas.results import Face, Result


def _build_result(faces: list[AlignedFace]) -> Result:
    return Result(
        faces=[
            Face(
                index=index,
                box=face.detection.box,
                score=round(face.detection.score, 2),
                landmarks=face.image_landmarks.round(2).tolist(),
                age=round(face.age, 1),
                gender=round(face.gender, 2),
            )
            for index, face in enumerate(face for face in faces if face.is_face)
        ]
    )


class DetectPipeline(Pipeline[DetectRequest, list[DetectedFace], list[AlignedFace]]):
    def __init__(self, loader: FaceLoader, analyzer: FaceAnalyzer):
        self._loader = loader
        self._analyzer = analyzer

    def preprocess(self, requests: RequestBatch[DetectRequest]) -> RequestBatch[list[DetectedFace]]:
        return requests.map_concurrently(self._detect_faces)

    def step(self, states: list[list[DetectedFace]]) -> list[list[AlignedFace]]:
        return map_groups(self._analyzer.align_faces, states)

    def postprocess(self, outputs: RequestBatch[list[AlignedFace]]) -> RequestBatch[Result]:
        return outputs.map(_build_result)

    def _detect_faces(self, request: DetectRequest) -> list[DetectedFace]:
        return self._analyzer.find_faces(self._loader.decode_upload(request.image, "image"))
