import numpy as np
import pytest
import torch

from extswap_training.data.faces import MIRRORED_LANDMARKS, load_face_dataset
from extswap_training.errors import BadDataset
from support.training import CPU


def test_mirrored_faces_have_mirrored_landmarks(data, library):
    assert [MIRRORED_LANDMARKS[index] for index in MIRRORED_LANDMARKS] == list(range(79))
    faces, mirrored = load_face_dataset([data], 128, CPU), torch.arange(16, 32)
    predicted = library.runner.components.landmarks(faces.get_images(mirrored)).points
    assert (predicted - faces.points[mirrored])[..., :2].abs().mean((0, 2)).max() < 0.015


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (None, "contains no images"),
        ("file\nmissing.png", "Cannot read"),
        ("file;age;gender\na;1;0", "comma-separated"),
        ("file,age,gender\na,1,0\nb,1,0", "shape"),
    ],
)
def test_invalid_dataset_error_names_the_cause(tmp_path, labels, message):
    np.save(tmp_path / "landmarks.npy", np.zeros((1, 79, 3)))
    if labels:
        (tmp_path / "labels.csv").write_text(labels)
    with pytest.raises(BadDataset, match=message):
        load_face_dataset([tmp_path], 64, CPU)
