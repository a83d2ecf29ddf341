"""The files of a set of generated faces: the images, then `labels.csv`."""

from collections.abc import Iterable, Iterator

from extswap.schemas.results import Picture


def iterate_face_set_files(pictures: Iterable[Picture]) -> Iterator[tuple[str, bytes]]:
    rows = ["file,seed,age,gender\n"]
    for picture in pictures:
        name = f"seed{picture.seed:010}.{picture.extension}"
        rows.append(f"{name},{picture.seed},{picture.age},{picture.gender}\n")
        yield name, picture.data
    yield "labels.csv", "".join(rows).encode()
