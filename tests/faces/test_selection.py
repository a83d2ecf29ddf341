"""Selecting faces by index."""

import pytest

from extswap import ExtSwap, ExtswapError
from support.images import encode_bytes, get_changed_mask, get_mean_difference


def get_box_change_flags(result, original, faces):
    mask = get_changed_mask(result, original)
    boxes = [face["box"] for face in faces]
    return [bool(mask[top:bottom, left:right].any()) for left, top, right, bottom in boxes]


@pytest.mark.parametrize("selector", [0, 1, 3, "all"])
def test_target_face_indices_match_detect(interface, source, group_photo, selector):
    result = interface.swap(source, group_photo, target_face=selector, format="png")
    expected = [selector in (index, "all") for index in range(4)]
    assert get_box_change_flags(result, group_photo, interface.detect(group_photo)) == expected


def test_source_face_is_selected_by_index(interface, library, group_photo, portraits, target):
    selected = interface.swap(group_photo, target, source_face=1, format="png")
    references = [
        library.swap(encode_bytes(portraits[k]), target, format="png").data for k in (0, 2)
    ]
    assert get_mean_difference(selected, references[0]) < 0.5 * get_mean_difference(
        selected, references[1]
    )


def test_out_of_range_face_index_is_rejected(interface, source, target):
    with pytest.raises(ExtswapError, match=r"face count \(1\), got 1") as error_info:
        interface.swap(source, target, target_face=1)
    assert (error_info.value.code, error_info.value.field) == ("no_face", "target")


def test_face_count_over_max_faces_is_rejected(source, group_photo):
    with pytest.raises(ExtswapError, match="4 faces") as error_info:
        ExtSwap(max_faces=3).swap(source, group_photo, target_face="all")
    assert error_info.value.code == "too_large"
