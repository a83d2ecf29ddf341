"""The configuration of a StyleGAN2-ADA run, and the presets of NVIDIA's implementation."""

from dataclasses import dataclass

from extswap.networks.generator import GeneratorConfig
from extswap_training.discriminators.ada import ADA_TARGET


@dataclass(frozen=True)
class GanConfig:
    generator: GeneratorConfig
    batch_size: int
    """Over all ranks."""
    learning_rate: float
    r1_gamma: float
    ema_kimg: float
    """The half-life of the generator's moving average."""
    ema_rampup: float | None
    """Limits that half-life to this fraction of the images seen."""
    minibatch_std_group_size: int
    style_mixing_probability: float = 0.9
    r1_interval: int = 16
    path_length_weight: float = 2.0
    path_length_interval: int = 4
    path_length_mean_rate: float = 0.01
    w_avg_decay: float = 0.995
    mirror: bool = True
    augment_probability: float | None = None
    """None adapts it, and 0 disables augmentation."""
    ada_target: float = ADA_TARGET
    ada_kimg: float = 500
    """The thousands of images in which the probability can go from 0 to 1."""
    discriminator_warmup_kimg: float = 0
    """Train only the discriminator at first, so that it cannot degrade a pretrained generator."""
    max_discriminator_warmup_fraction: float = 0.2
    """A fraction of the training budget."""
    metric_sample_count: int = 1000
    """Generated images for each logged FID and KID."""


def make_auto_config(resolution: int, world_size: int, batch_size: int | None) -> GanConfig:
    local_batch_size = max(min(4096 // resolution, 32, 64 // world_size), 1)
    batch_size = batch_size or local_batch_size * world_size
    channel_base = 32768 if resolution >= 512 else 16384
    return GanConfig(
        GeneratorConfig(resolution, mapping_layers=2, channel_base=channel_base),
        batch_size=batch_size,
        learning_rate=0.002 if resolution >= 1024 else 0.0025,
        r1_gamma=0.0002 * resolution**2 / batch_size,
        ema_kimg=10 * batch_size / 32,
        ema_rampup=0.05,
        minibatch_std_group_size=4,
    )


def make_paper256_config(resolution: int, world_size: int, batch_size: int | None) -> GanConfig:
    return GanConfig(
        GeneratorConfig(resolution, channel_base=16384),
        batch_size=batch_size or 64,
        learning_rate=0.0025,
        r1_gamma=1,
        ema_kimg=20,
        ema_rampup=None,
        minibatch_std_group_size=8,
    )


PRESETS = {"auto": make_auto_config, "paper256": make_paper256_config}
