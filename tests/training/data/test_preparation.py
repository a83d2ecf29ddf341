"""The `dataset` command."""

import csv
import zipfile

import pytest
import torch
from PIL import Image

from extswap_training.data.faces import load_face_dataset
from extswap_training.errors import BadDataset
from support.images import encode_bytes, get_mean_difference, make_scene
from support.interfaces import run_training_command

CPU = torch.device("cpu")
RESOLUTION = 96


def read_csv(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_dataset_aligns_faces_and_lists_skipped_files(portraits, tmp_path):
    photo = make_scene((500, 400), (portraits[0], 240, 130, 80))
    tilted = photo.rotate(20, Image.Resampling.BICUBIC)
    archive_path, output_directory = tmp_path / "photos.zip", tmp_path / "dataset"
    with zipfile.ZipFile(archive_path, "w") as archive:
        archive.writestr("trip/a.JPG", encode_bytes(photo, "jpeg", quality=95))
        archive.writestr("trip/nested/tilted.png", encode_bytes(tilted))
        archive.writestr("trip/=cmd().jpg", encode_bytes(photo, "jpeg")[:900])
        archive.writestr("trip/wall.png", encode_bytes(make_scene((99, 99))))
        archive.writestr("trip/notes.txt", "no photo")
        archive.writestr("__MACOSX/trip/._a.JPG", "no photo")

    result = run_training_command(
        "dataset", archive_path, "-o", output_directory, "--resolution", RESOLUTION
    )

    assert "Wrote 2 faces" in result.stdout
    skipped = [(row["photo"], row["code"]) for row in read_csv(output_directory / "skipped.csv")]
    assert skipped == [("'=cmd().jpg", "bad_image"), ("wall.png", "no_face")]
    face_box = (24, 30, 72, 84)
    expected = portraits[0].resize((RESOLUTION, RESOLUTION)).crop(face_box)
    for row in read_csv(output_directory / "labels.csv"):
        assert list(row) == ["file", "age", "gender", "labelled_by", "photo"]
        aligned = Image.open(output_directory / row["file"]).crop(face_box)
        assert get_mean_difference(aligned, expected) < 12

    labeled = load_face_dataset([output_directory], RESOLUTION, CPU)
    (output_directory / "labels.csv").unlink()
    (output_directory / "landmarks.npy").unlink()
    predicted = load_face_dataset([output_directory], RESOLUTION, CPU)
    torch.testing.assert_close(predicted.points, labeled.points, atol=0.02, rtol=0)
    torch.testing.assert_close(predicted.age, labeled.age, atol=8, rtol=0)


def test_dataset_rejects_non_empty_output_directory(data, tmp_path):
    (tmp_path / "existing.txt").touch()
    with pytest.raises(BadDataset, match="not empty"):
        run_training_command("dataset", data, "-o", tmp_path)


def test_dataset_without_faces_fails_and_lists_skipped_files(tmp_path):
    make_scene((99, 99)).save(tmp_path / "wall.png")
    with pytest.raises(BadDataset, match=r"No face.*skipped\.csv"):
        run_training_command("dataset", tmp_path, "-o", tmp_path / "dataset")
    assert [row["code"] for row in read_csv(tmp_path / "dataset/skipped.csv")] == ["no_face"]
