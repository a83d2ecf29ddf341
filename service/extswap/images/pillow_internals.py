"""The only uses of Pillow's private API. Each avoids a copy that the public API would make."""

from collections.abc import Iterator

from PIL import Image


def detach_pixels(image: Image.Image) -> Image.Image:
    """A plain image that shares the loaded pixels of `image`, without its file or metadata."""
    detached = image._new(image.im)
    detached.info = {}
    return detached


class LazyFrames(Image.Image):
    """A multi-frame image for `append_images` that holds one frame at a time. Read it once."""

    def __init__(self, frames: Iterator[Image.Image], frame_count: int):
        super().__init__()
        self._frames = frames
        self.n_frames = frame_count

    def seek(self, frame: int) -> None:
        image = next(self._frames)
        self.im, self._mode, self._size = image.im, image.mode, image.size
