"""Steering generated faces to an apparent age and gender."""

import pytest

from support.images import get_mean_difference


@pytest.mark.parametrize(("gender", "age"), [("male", (20, 28)), ("female", (45, 55))])
def test_steering_reaches_target_deterministically(library, gender, age):
    faces = list(library.generate_many(8, 0, gender=gender, age=age))
    matches = [age[0] <= f.age <= age[1] and (f.gender > 0.5) == (gender == "male") for f in faces]
    assert sum(matches) >= 7
    assert (
        get_mean_difference(library.generate(3, gender=gender, age=age).data, faces[3].data) < 0.5
    )


def test_steering_keeps_face_that_matches_target(interface, library):
    baseline = library.generate(4)
    assert get_mean_difference(interface.generate(seed=4, age=(1, 99)), baseline.data) < 0.1
