"""What the trainer of a recipe stage is given: data, the teacher, and earlier stages' results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from extswap.bundles.manifest import CODES_FILE
from extswap.bundles.store import ARCHITECTURES, Bundle
from extswap.images.limits import ImageLimits
from extswap.networks.attributes import AttributeConfig
from extswap.networks.generator import GeneratorConfig
from extswap.networks.identity import IdentityConfig
from extswap.networks.landmarks import LandmarkConfig
from extswap.runtime.devices import move_to_device
from extswap_training.data.codes import apply_affine, fit_code_basis, make_dataset_descriptors
from extswap_training.data.faces import FaceDataset, load_face_dataset
from extswap_training.engine import distributed
from extswap_training.engine.checkpoint import read_module_state
from extswap_training.engine.precision import autocast
from extswap_training.engine.pretrained import Teacher
from extswap_training.errors import TrainingFailed

MAX_UPSAMPLED_RESOLUTION = 128


@dataclass(frozen=True)
class Preset:
    """The architectures of new networks. The defaults are the starter's."""

    generator: GeneratorConfig = field(
        default=GeneratorConfig(
            resolution=128,
            z_dim=256,
            w_dim=256,
            mapping_layers=1,
            channel_base=4096,
            channel_max=192,
            conv_clamp=None,
        )
    )
    identity: IdentityConfig = field(
        default=IdentityConfig(
            width=256,
            depth=3,
            heads=4,
            mlp_width=512,
            tokeniser=((16, 0), (48, 1), (96, 2), (192, 2)),
            class_token=False,
        )
    )
    attributes: AttributeConfig = field(
        default=AttributeConfig(channel_multiplier=0.4, depth_multiplier=0.2, input_size=96)
    )
    landmarks: LandmarkConfig = field(default=LandmarkConfig(has_confidence=True))
    mapper_width: int = 512
    feature_model: str = "resnet18.a1_in1k"
    """The timm model of `FeaturePyramid`."""
    token_model: str = "vit_small_patch14_dinov2.lvd142m"
    """The timm model of `TokenExtractor`."""


@dataclass
class Run:
    """The inputs that all stages of one run of the recipe share."""

    directory: Path
    data_paths: list[Path]
    teacher_path: Path
    device: torch.device
    preset: Preset = field(default=Preset())
    start_bundle: Bundle | None = None
    image_limits: ImageLimits | None = None

    @cached_property
    def teacher(self) -> Teacher:
        return Teacher(self.teacher_path, self.device)

    @property
    def basis_path(self) -> Path:
        """A generator is trained for one code basis, so a start bundle's basis takes precedence."""
        if self.start_bundle and (self.start_bundle.directory / CODES_FILE).exists():
            return self.start_bundle.directory / CODES_FILE
        return self.directory / CODES_FILE


class FaceEncodings(NamedTuple):
    identities: Tensor  # [len(faces), 512], the teacher's embeddings
    codes: Tensor  # [len(faces), w_dim], relative to the mean of W
    basis: Tensor  # the affine map from descriptors to codes


@dataclass(frozen=True)
class StageContext:
    """A run as one stage sees it. `recipe.create_trainer` builds it from the stage's table row."""

    run: Run
    stage_name: str
    network_sources: Mapping[str, Bundle | None]
    """For each network that the stage reads, the newest earlier bundle that contains it."""
    module_sources: Mapping[str, Sequence[tuple[Path, str]]]
    """For each inherited module, (checkpoint directory, key) candidates, newest first."""

    def load_network(self, name: str, config: object = None) -> Any:
        """The trainable network from an earlier stage, or else a new one built from `config`."""
        if bundle := self.network_sources[name]:
            return bundle.load(name, self.run.device).requires_grad_(True)
        if config is None:
            raise TrainingFailed(
                f"The {self.stage_name} stage needs a {name} network. Run the stage that trains it."
            )
        return move_to_device(ARCHITECTURES[name][0](config), self.run.device)

    def load_inherited_state(self, name: str, module: nn.Module) -> None:
        """Initialize `module` from an earlier stage's checkpoint, if the stage inherits it."""
        for directory, key in self.module_sources.get(name, ()):
            if state := read_module_state(directory, key):
                module.load_state_dict(state)
                return

    def load_faces(self, resolution: int, min_size: int = 0) -> FaceDataset:
        run = self.run
        return load_face_dataset(run.data_paths, resolution, run.device, run.image_limits, min_size)

    def load_full_size_faces(self, resolution: int) -> FaceDataset:
        """Above `MAX_UPSAMPLED_RESOLUTION`, exclude the images that would need upsampling."""
        min_size = resolution if resolution > MAX_UPSAMPLED_RESOLUTION else 0
        return self.load_faces(resolution, min_size)

    def encode_dataset(self, faces: FaceDataset, w_dim: int) -> FaceEncodings:
        """Embed and encode every face. The first call in a run fits and saves the code basis."""
        run = self.run
        with autocast(run.device):
            identities = run.teacher.embed_dataset(faces)
        descriptors = make_dataset_descriptors(faces, identities)
        if distributed.is_main_rank() and not run.basis_path.exists():
            run.directory.mkdir(parents=True, exist_ok=True)
            save_file({"basis": fit_code_basis(descriptors, w_dim).half()}, run.basis_path)
        distributed.wait_for_all_ranks()
        basis = load_file(run.basis_path)["basis"].to(run.device, torch.float32)
        return FaceEncodings(identities, apply_affine(descriptors, basis), basis)
