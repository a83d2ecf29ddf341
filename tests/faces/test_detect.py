"""Face detection, through the library, HTTP and the CLI."""

import numpy as np
import pytest
from PIL import Image

from extswap.faces.geometry import get_five_points
from support.images import encode_bytes, get_changed_mask, make_scene


def get_eye_centers(face):
    return get_five_points(np.array(face["landmarks"]))[:2]


@pytest.fixture(scope="module")
def upright_eyes(library, target):
    return get_eye_centers(dict(library.detect(target)[0]))


@pytest.mark.parametrize(
    ("box", "scale"),
    [((62, 84, 194, 228), 6), ((84, 0, 256, 256), 1), ((0, 0, 256, 200), 1)],
    ids=["fills-the-frame", "cropped-at-the-side", "cropped-at-the-chin"],
)
def test_face_at_image_border_is_swapped(interface, source, portraits, upright_eyes, box, scale):
    crop = portraits[1].crop(box)
    data = encode_bytes(crop.resize((crop.width * scale, crop.height * scale)))
    (face,) = interface.detect(data)
    np.testing.assert_allclose(get_eye_centers(face) / scale + box[:2], upright_eyes, atol=8)
    assert get_changed_mask(interface.swap(source, data, format="png"), data).mean() > 0.15


@pytest.mark.parametrize("degrees", [30, -45, 90, 180, 270])
def test_rotated_face_has_correct_landmarks(interface, portraits, upright_eyes, degrees):
    (face,) = interface.detect(encode_bytes(portraits[1].rotate(degrees)))
    unrotated = (get_eye_centers(face) - 128) @ [1, 1j] * np.exp(1j * np.radians(degrees))
    np.testing.assert_allclose(unrotated, (upright_eyes - 128) @ [1, 1j], atol=4)


def test_rotated_photo_is_swapped_in_its_orientation(interface, source, portraits):
    upright = make_scene((400, 300), (portraits[1], 256, 20, 30))
    expected = get_changed_mask(
        interface.swap(source, encode_bytes(upright), format="png"), upright
    )
    rotated = upright.rotate(90, expand=True)
    mask = get_changed_mask(interface.swap(source, encode_bytes(rotated), format="png"), rotated)
    assert (mask != np.rot90(expected)).sum() < 0.15 * expected.sum()


def test_faces_are_sorted_by_size_down_to_40_px(interface, group_photo):
    faces = interface.detect(group_photo)
    assert [face["index"] for face in faces] == [0, 1, 2, 3]
    centers = [(face["box"][0] + face["box"][2]) / 2 for face in faces]
    assert centers == pytest.approx([910, 140, 1355, 1732], abs=25)
    assert all(len(face["landmarks"]) == 68 and 0 <= face["gender"] <= 1 for face in faces)


def test_fully_transparent_face_is_ignored(library, portraits):
    image = make_scene((500, 260), (portraits[0], 256, 0, 0), (portraits[1], 180, 290, 40))
    alpha = Image.new("L", image.size, 255)
    alpha.paste(0, (0, 0, 256, 256))
    image.putalpha(alpha)
    assert [face.box[0] > 290 for face in library.detect(encode_bytes(image))] == [True]
