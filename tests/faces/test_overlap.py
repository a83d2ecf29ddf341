"""A swap leaves an overlapping, unselected face unchanged."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw

from support.images import encode_bytes, get_changed_mask, make_scene


@pytest.mark.parametrize("model_name", ["library", "fusionless_library"])
@pytest.mark.parametrize("left", [215, 245])
def test_unselected_face_in_front_is_unchanged(request, source, portraits, model_name, left):
    model = request.getfixturevalue(model_name)
    scene = make_scene((560, 460), (portraits[1], 420, 0, 0))
    outline = Image.new("L", (240, 240))
    ImageDraw.Draw(outline).ellipse((50, 30, 190, 228), 255)
    scene.paste(portraits[2].resize((240, 240)), (left - 20, 130), outline)
    target = encode_bytes(scene)
    selected, other = model.detect(target)
    changed = get_changed_mask(model.swap(source, target, format="png").data, target)

    def get_changed_fraction(points):
        hull = cv2.convexHull(np.int32(points))
        return changed[cv2.fillConvexPoly(np.zeros(changed.shape, np.uint8), hull, 1) > 0].mean()

    assert get_changed_fraction(other.landmarks) == 0
    assert get_changed_fraction(selected.landmarks[17:]) > 0.5
