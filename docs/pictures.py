"""Render the manual's example images with the starter model: python docs/pictures.py"""

import io
from itertools import islice
from pathlib import Path

from PIL import Image, ImageDraw, ImageSequence

from extswap import ExtSwap
from extswap.images.decode import DecodedImage
from extswap.images.encode import encode_image
from extswap.images.provenance import SourceType
from extswap.schemas.results import Picture

OUTPUT_DIRECTORY = Path(__file__).parent
CELL_SIZE, CELL_PADDING = 160, 2
# Thick frames, tinted lenses, a turned head, hard light, a beard and a wide smile.
TARGET_SEEDS = (11, 65, 95, 78, 42, 19)

Rows = list[list[Picture | Image.Image | None]]  # None is an empty cell


def save_grid(filename: str, rows: Rows) -> None:
    grid = Image.new("RGB", (CELL_SIZE * max(map(len, rows)), CELL_SIZE * len(rows)), "white")
    image_size = CELL_SIZE - 2 * CELL_PADDING
    for row_index, row in enumerate(rows):
        for column_index, cell in enumerate(row):
            if cell is None:
                continue
            image = cell if isinstance(cell, Image.Image) else Image.open(io.BytesIO(cell.data))
            grid.paste(
                image.resize((image_size, image_size), Image.Resampling.LANCZOS),
                (CELL_SIZE * column_index + CELL_PADDING, CELL_SIZE * row_index + CELL_PADDING),
            )
    data = encode_image(DecodedImage(grid), "jpeg", SourceType.GENERATED, None)
    (OUTPUT_DIRECTORY / filename).write_bytes(data)


def render_generation_rows(library: ExtSwap, first: Picture, second: Picture) -> Rows:
    """Return a row each for truncation, style mixing and steering."""
    seeds = [first.seed, second.seed]
    mixes = [library.generate(latent=seeds, crossover=crossover) for crossover in (8, 6, 4, 2)]
    return [
        [library.generate(second.seed, truncation=index / 4) for index in range(6)],
        [first, *mixes, second],
        [
            library.generate(first.seed, gender=gender, age=age_range)
            for gender in ("female", "male")
            for age_range in [(18, 24), (36, 44), (56, 64)]
        ],
    ]


def render_latent_rows(library: ExtSwap, photo: Picture, end_seed: int) -> Rows:
    """Return a row of projections of `photo`, and a row of morph frames."""
    option_sets = [{"steps": 0}, {"space": "w"}, {"space": "w+"}]
    projections = [library.project(photo.data, **options) for options in option_sets]
    morph = Image.open(io.BytesIO(library.morph(projections[-1].latent, end_seed, frames=6).data))
    return [
        [photo, *(projection.reconstruction for projection in projections)],
        [frame.convert("RGB") for frame in ImageSequence.Iterator(morph)],
    ]


def make_targets(library: ExtSwap) -> list[Image.Image]:
    """Hard targets. The last two also get no color and a caption."""
    pictures = (library.generate(seed, format="png") for seed in TARGET_SEEDS)
    *others, gray, captioned = (Image.open(io.BytesIO(picture.data)) for picture in pictures)
    ImageDraw.Draw(captioned).text((128, 162), "BREAKING NEWS", "white", anchor="mm", font_size=24)
    return [*others, gray.convert("L").convert("RGB"), captioned]


def swap_onto_image(library: ExtSwap, source: Picture, target: Image.Image) -> Picture:
    target.save(file := io.BytesIO(), "png")
    return library.swap(source.data, file.getvalue())


def main() -> None:
    library = ExtSwap()
    # The first adults in seed order, so that the examples are uncurated.
    adults = (face for face in library.generate_many(200, 0, format="png") if face.age > 25)
    *sources, other = islice(adults, 4)
    targets = make_targets(library)
    swap_rows = [[x, *(swap_onto_image(library, x, target) for target in targets)] for x in sources]
    save_grid("swaps.jpg", [[None, *targets], *swap_rows])
    save_grid("generating.jpg", render_generation_rows(library, sources[0], other))
    # A swap result is projected because, unlike a seed's face, it is outside the generator's range.
    photo = library.swap(sources[1].data, other.data)
    save_grid("latents.jpg", render_latent_rows(library, photo, sources[0].seed))


if __name__ == "__main__":
    main()
