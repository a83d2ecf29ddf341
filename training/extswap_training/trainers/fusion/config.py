"""The settings of the `fusion` stage."""

from dataclasses import dataclass, field

from extswap_training.engine.optimizer import OptimizerConfig
from extswap_training.engine.trainer import ScheduleConfig


@dataclass(frozen=True)
class FusionLossWeights:
    """By log key. "Error" is the difference between the output and the aligned target."""

    identity: float = 32
    """The cosine distance to the source, by the teacher."""
    encoder_identity: float = 12
    """The same by the bundle's identity encoder. A second network discourages adversarial noise."""
    target: float = 24
    """Similarity to the target, beyond the source's own."""
    expression: float = 0.4
    """Eyelid and lip gaps, gaze and smile, in px."""
    lighting: float = 4
    """The low-frequency error."""
    background: float = 8
    """The error outside the visible face."""
    occluders: float = 2
    teeth: float = 3
    eyes: float = 2
    correlation: float = 10
    """1 minus the normalized correlation with the target, over each eye and the mouth."""
    glasses: float = 10
    """The high-frequency error where rims lie, or would appear as ghosts."""
    periphery: float = 3
    """The same outside the inner face, where the identity loss would draw false hairlines."""
    blotches: float = 60
    """The squared error outside the inner face."""
    chroma: float = 400
    """The squared error in hue and saturation. Without it, the identity loss paints blue marks."""
    reconstruction: float = 40
    """The whole error, at a strength near 0."""
    residual: float = 150
    smoothness: float = 25
    """The squared gradient of the network's flow."""
    features: float = 2
    adversarial: float = 0.8


@dataclass(frozen=True, kw_only=True)
class FusionTrainerConfig(ScheduleConfig):
    batch_size: int = 8
    decay_fraction: float = 0.6
    optimizer: OptimizerConfig = field(default=OptimizerConfig(0.0012, weight_decay=0.05))
    discriminator_optimizer: OptimizerConfig = field(
        default=OptimizerConfig(0.001, momentum=0.5, use_muon=False)
    )
    loss_weights: FusionLossWeights = field(default=FusionLossWeights())
    ema_decay: float = 0.99
    min_age_years: float = 20
    """Younger faces are neither sources nor targets."""
    mixed_source_fraction: float = 0.4
    """The fraction of sources that mix two people and noise, which limits memorization."""
    partial_strength_fraction: float = 0.08
    shut_eye_fraction: float = 0.12
    bare_rim_weight: float = 0.4
    """The weight of the `glasses` loss on a target without glasses."""
    inner_feature_weight: float = 0.3
    """The weight of the `features` loss on the inner face, which must be free to change."""
    patch_size: int = 128
    """The side of the random view that the perceptual and adversarial losses see."""
