"""Swapping a whole directory, locally and on a server."""

import pytest
from typer.testing import CliRunner

from extswap.cli import app
from extswap.errors import InvalidParameter


@pytest.mark.parametrize("remote", [False, True])
def test_swap_directory_reports_failed_images_and_continues(
    service, tmp_path, source, target, remote
):
    target_directory, output_directory = tmp_path / "photos", tmp_path / "out"
    (target_directory / "more").mkdir(parents=True)
    files = {
        "a.png": target,
        "a.jpg": target,
        "more/b.v2.PNG": target,
        "bad.jpg": b"",
        "x.txt": b"",
    }
    for name, data in (files | {"../source.png": source}).items():
        (target_directory / name).write_bytes(data)

    def run_swap(destination):
        arguments = ["swap", tmp_path / "source.png", target_directory, "-o", destination]
        flags = ["--url", service.url] * remote
        return CliRunner().invoke(app, [*map(str, arguments), *flags])

    result = run_swap(output_directory)
    assert result.exit_code == 1
    assert "'bad.jpg': The file is empty." in result.stderr
    written = sorted(
        path.relative_to(output_directory).as_posix() for path in output_directory.rglob("*.jpg")
    )
    assert written == ["a.jpg.jpg", "a.png.jpg", "more/b.v2.jpg"]
    assert isinstance(run_swap(target_directory).exception, InvalidParameter)
