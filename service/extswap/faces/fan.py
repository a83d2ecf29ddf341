"""FAN, from the `face-alignment` package, as an alternative source of the 68 landmarks."""

import numpy as np
import torch
from torch import Tensor

from extswap.errors import BadSetting

SETTING_NAME = "EXTSWAP_LANDMARKS"
FACE_BOX = np.array([0.22, 0.27, 0.78, 0.9])  # a typical detector box, in an FFHQ crop


class FanLandmarks:
    def __init__(self, device: torch.device):
        cudnn_benchmark = torch.backends.cudnn.benchmark
        try:
            import face_alignment

            self._aligner = face_alignment.FaceAlignment(
                face_alignment.LandmarksType.TWO_D,
                device=str(device),
                face_detector="folder",  # the one detector without weights: boxes are passed in
                flip_input=False,
                compile=False,
            )
        except ImportError:
            detail = "fan requires the face-alignment package: pip install '.[fan]'"
            raise BadSetting(detail, SETTING_NAME) from None
        except OSError as error:
            raise BadSetting(f"Cannot load FAN's weights: {error}", SETTING_NAME) from None
        finally:
            torch.backends.cudnn.benchmark = cudnn_benchmark  # the package enables it globally

    def __call__(self, crops: Tensor) -> Tensor:
        """Roughly aligned [N, S, S, 3] uint8 -> [N, 68, 2], in fractions of the crop's side."""
        size = crops.shape[1]
        points = [
            self._aligner.get_landmarks_from_image(crop, detected_faces=[FACE_BOX * size])[0]
            for crop in crops.cpu().numpy()
        ]
        return torch.from_numpy(np.stack(points) / size).to(crops.device, torch.float32)
