"""Default and allowed option values. The CLI imports this, so it must import nothing slow."""

from typing import Literal

ImageFormat = Literal["jpeg", "png", "webp"]
AnimationFormat = Literal["webp", "mp4"]
LatentSpace = Literal["w", "w+"]
Gender = Literal["female", "male"]
SwapOutput = Literal["photo", "aligned"]

STRENGTH = 1.0
TRUNCATION = 0.7
CROSSOVER = 6
PROJECTION_STEPS = 80
MORPH_FRAME_COUNT = 50
SWAP_STEPS_WITHOUT_MAPPER = 100
SWAP_STEPS_WITH_FUSION = 1
