"""From the options of `extswap-train gan` to a trainer."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch

from extswap.bundles.components import ModelComponents
from extswap.errors import InvalidParameter
from extswap.images.limits import ImageLimits
from extswap.networks.generator import GeneratorConfig
from extswap_training.data.images import load_image_dataset
from extswap_training.engine import distributed
from extswap_training.evaluation.distance import DistributionDistance
from extswap_training.trainers.gan.config import PRESETS, GanConfig
from extswap_training.trainers.gan.trainer import GanTrainer, ReferenceSet


@dataclass(frozen=True, kw_only=True)
class GanOptions:
    """None selects the preset's value."""

    data_paths: list[Path]
    start_directory: Path | None
    reference_path: Path | None
    feature_model: str
    preset: str
    resolution: int | None
    batch_size: int | None
    width: int | None
    r1_gamma: float | None
    mirror: bool
    augment_probability: float | None
    ada_kimg: float | None
    seed: int


def resolve_config(options: GanOptions, pretrained: GeneratorConfig | None) -> GanConfig:
    resolution = options.resolution or (pretrained.resolution if pretrained else 256)
    if resolution.bit_count() != 1:
        raise InvalidParameter(f"Must be a power of two, got {resolution}.", "--resolution")
    if pretrained and (options.width or resolution != pretrained.resolution):
        raise InvalidParameter(
            f"A fine-tuned generator keeps its resolution ({pretrained.resolution}) and width. "
            "Omit --resolution and --width.",
            "--from",
        )
    config = PRESETS[options.preset](resolution, distributed.get_world_size(), options.batch_size)
    if pretrained:
        config = replace(
            config, generator=pretrained, ada_kimg=100, ema_rampup=None, discriminator_warmup_kimg=5
        )
    if width := options.width:
        channel_base = max(config.generator.channel_base * width // 512, 4 * resolution)
        generator = replace(
            config.generator, z_dim=width, w_dim=width, channel_base=channel_base, channel_max=width
        )
        config = replace(config, generator=generator)
    return replace(
        config,
        r1_gamma=config.r1_gamma if options.r1_gamma is None else options.r1_gamma,
        mirror=options.mirror,
        augment_probability=options.augment_probability,
        ada_kimg=options.ada_kimg or config.ada_kimg,
    )


def create_gan_trainer(
    options: GanOptions, device: torch.device, limits: ImageLimits
) -> GanTrainer:
    model = ModelComponents(options.start_directory, device) if options.start_directory else None
    generator = model.generator if model else None
    config = resolve_config(options, generator.config if generator else None)
    resolution, reference = config.generator.resolution, None
    if options.reference_path and distributed.is_main_rank():
        with torch.random.fork_rng(devices=[]):  # --reference must not change the initial weights
            images = load_image_dataset([options.reference_path], resolution, device, limits)
            distance = DistributionDistance(options.feature_model, images, min(2 * resolution, 224))
            reference = ReferenceSet(images, distance)
    dataset = load_image_dataset(options.data_paths, resolution, device, limits)
    trainer = GanTrainer(config, dataset, generator, reference, options.seed)
    trainer.licence = model.info.licence if model else "that of the training images"
    return trainer
