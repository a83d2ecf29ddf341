"""The configuration of `SwapTrainer`, and its values for the four stages."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from extswap_training.engine.optimizer import OptimizerConfig
from extswap_training.engine.trainer import ScheduleConfig


@dataclass(frozen=True)
class BatchLayout:
    """The sizes of a batch's subsets, in their order. The properties select those subsets."""

    swapped_count: int
    """Targets that get a synthetic source identity."""
    same_count: int
    """Targets that are their own source, and must be reconstructed."""
    coded_count: int = 0
    """Faces synthesized from their codes, without the mapper, so that seeds keep working."""
    novel_count: int = 0
    """Faces from perturbed codes. They have no target, so only adversarial losses apply."""
    low_resolution_count: int = 0
    """How many of the swapped faces are synthesized only up to `loss_size`, with no discriminator.

    That takes a third of the time, and changes little that a recogniser sees.
    """

    @property
    def mapped_count(self) -> int:
        return self.swapped_count + self.same_count

    @property
    def size(self) -> int:
        return self.mapped_count + self.coded_count + self.novel_count

    @property
    def swapped(self) -> slice:
        return slice(self.swapped_count)

    @property
    def same(self) -> slice:
        return slice(self.swapped_count, self.mapped_count)

    @property
    def mapped(self) -> slice:
        """The swapped and same faces, whose W+ comes from the mapper."""
        return slice(self.mapped_count)

    @property
    def unmapped(self) -> slice:
        """The coded and novel faces."""
        return slice(self.mapped_count, None)

    @property
    def novel(self) -> slice:
        return slice(self.size - self.novel_count, None)

    @property
    def low_resolution(self) -> slice:
        return slice(self.low_resolution_count)

    @property
    def full_resolution(self) -> slice:
        return slice(self.low_resolution_count, None)


@dataclass(frozen=True)
class SwapLossWeights:
    """The field names are log keys. A loss with weight 0 is not computed; unlisted ones have 1."""

    identity: float
    """The cosine distance of the blended result to the source."""
    target: float
    """The result's similarity to the target, beyond that of the source."""
    landmarks: float
    styles: float
    """The distance of W+ from the code of the source's identity with the target's attributes."""
    glasses: float
    """The error of a linear glasses classifier on W+, against the target's label."""
    looks: float
    """The error in the source's age and gender. The identity loss alone makes faces young."""
    adversarial: float = 0.1
    """The patch discriminator's loss."""
    bridge: float = 0.0
    """The error in glasses as seen on the nose bridge. Without it, older sources add glasses."""
    latent_adversarial: float = 0.0
    """The loss of the paper's discriminator on W+."""
    edges: float = 0.0
    """The error in edge strength in the protected regions. Pixel losses alone blur thin rims."""
    tokens: float = 0.0
    """The token discriminator's loss."""
    views: float = 0.0
    """The crop discriminator's loss."""


@dataclass(frozen=True)
class CloseUpConfig:
    """A second patch discriminator, on full-resolution windows of the batch's last faces."""

    face_count: int
    size: int = 96
    feature_weight: float = 0.3
    adversarial_weight: float = 0.15


@dataclass(frozen=True, kw_only=True)
class SwapConfig(ScheduleConfig):
    batch: BatchLayout
    loss_weights: SwapLossWeights
    checkpoint_keys: tuple[str, ...]
    """The modules to store, by their keys in `SwapTrainer._get_modules_by_key`."""
    optimizers: Mapping[str, OptimizerConfig]
    """What is trained, in checkpoint order: module keys, and for the synthesis network
    `affines` (its style projections) and `convolutions` (the rest)."""

    loss_size: int = 128
    """The image size of all losses except those on close-ups, tokens and crops."""
    lighting_amount: float = 0.4
    inner_face_weight: float = 0.08
    """The weight of the reconstruction losses inside a swapped face."""
    leak_margin: float = 0.0
    """Added in the `target` loss, because more of the target leaks in real photos."""
    glasses_oversampling: float = 0.0
    """Targets with glasses are sampled 1 + this many times as often."""
    protected_weight: float = 0.0
    """The extra reconstruction weight on temples and glasses rims, which then get no gradient from
    the swap losses. Under the identity loss, a trained generator scars temples and fades rims."""

    grow_generator: bool = False
    """Double the resolution of a generator that has at most `loss_size` px."""
    condition_on_age_gender: bool = False
    """Give the mapper the source's age and gender, and measure them on the face without hair."""
    ema_decay: float | None = None
    """Train a copy of the generator with a centered W, and export its moving average."""

    close_ups: CloseUpConfig | None = None
    latent_r1_gamma: float = 14.0
    token_region: tuple[float, float, float] = (0.17, 0.21, 0.66)
    """The face only. With more, the generator fills the background with blobs."""
    token_faces: tuple[int, int] = (2, 10)
    """The range of the batch that the token discriminator sees."""
    crop_r1_gamma: float = 0.1
    crop_r1_interval: int = 8
    ada_kimg: float = 100
    """The thousands of images in which the augmentation probability can go from 0 to 1."""


def _make_discriminator_optimizer(lr: float) -> OptimizerConfig:
    return OptimizerConfig(lr, momentum=0.5, use_muon=False)


# The affine layers stay frozen, so that W keeps its meaning.
SWAP = SwapConfig(
    batch=BatchLayout(swapped_count=8, same_count=1, coded_count=3),
    loss_weights=SwapLossWeights(
        identity=0.8, target=0.4, landmarks=12.0, styles=0.06, glasses=0.3, looks=0.35
    ),
    checkpoint_keys=("generator", "attributes", "mapper", "critic"),
    optimizers={
        "convolutions": OptimizerConfig(0.012, momentum=0.8),
        "mapper": OptimizerConfig(0.0005),
        "attributes": OptimizerConfig(0.0002),
        "critic": _make_discriminator_optimizer(0.001),
    },
)

GROW = replace(
    SWAP,
    decay_fraction=0.67,  # the losses plateau early at the full learning rate
    grow_generator=True,
    close_ups=CloseUpConfig(face_count=7),
    checkpoint_keys=(*SWAP.checkpoint_keys, "close_critic"),
    optimizers={**SWAP.optimizers, "close_critic": _make_discriminator_optimizer(0.001)},
)

# The generator is frozen, so seeds and stored latents keep their faces.
FINISH = SwapConfig(
    decay_fraction=0.9,
    batch=BatchLayout(swapped_count=15, same_count=1, low_resolution_count=10),
    loss_weights=SwapLossWeights(
        identity=1.2,
        target=1.1,
        landmarks=12.0,
        styles=0.05,
        glasses=0.5,
        looks=0.5,
        bridge=0.25,
        latent_adversarial=0.02,
    ),
    leak_margin=0.05,
    condition_on_age_gender=True,
    close_ups=CloseUpConfig(face_count=6),
    checkpoint_keys=("mapper", "critics", "discriminator"),
    optimizers={
        "mapper": OptimizerConfig(0.0004, momentum=0.95),
        "critics": _make_discriminator_optimizer(0.0003),
        "discriminator": _make_discriminator_optimizer(0.0001),
    },
)

POLISH = SwapConfig(
    decay_fraction=0.6,
    batch=BatchLayout(swapped_count=6, same_count=1, coded_count=3, novel_count=2),
    loss_weights=replace(
        FINISH.loss_weights, target=0.7, bridge=0.1, edges=30.0, tokens=0.05, views=0.08
    ),
    leak_margin=0.05,
    glasses_oversampling=1.5,
    protected_weight=3.0,
    condition_on_age_gender=True,
    ema_decay=0.99,
    checkpoint_keys=(
        *("learner", "average", "mapper", "encoder"),
        *("critic", "discriminator", "judge", "token_judge"),
    ),
    optimizers={
        "convolutions": OptimizerConfig(0.016, momentum=0.7),
        "affines": OptimizerConfig(0.004, momentum=0.7),
        "mapper": OptimizerConfig(0.0002),
        "attributes": OptimizerConfig(0.0001),
        "critic": _make_discriminator_optimizer(0.001),
        "judge": OptimizerConfig(0.05, momentum=0.7),
        "token_judge": OptimizerConfig(0.0006, weight_decay=0.1, momentum=0.5),
        "discriminator": _make_discriminator_optimizer(0.0001),
    },
)
