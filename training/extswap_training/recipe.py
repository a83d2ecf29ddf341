"""The starter's recipe: the table of stages, and how they are run and assembled into a bundle."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from extswap.bundles.catalog import STARTER_DIRECTORY
from extswap.bundles.manifest import CODES_FILE, MANIFEST_FILE
from extswap.bundles.store import ARCHITECTURES, Bundle, save_bundle
from extswap_training.data.labels import read_dataset_index
from extswap_training.engine import distributed
from extswap_training.engine.checkpoint import (
    CHECKPOINT_FILE,
    TrainingProgress,
    read_exported_progress,
)
from extswap_training.engine.loop import Budget, run_training
from extswap_training.engine.trainer import Trainer
from extswap_training.errors import TrainingFailed
from extswap_training.trainers.common.context import Run, StageContext
from extswap_training.trainers.curate import CurateTrainer, CurateTrainerConfig
from extswap_training.trainers.fusion.config import FusionTrainerConfig
from extswap_training.trainers.fusion.trainer import FROZEN_NETWORKS, FusionTrainer
from extswap_training.trainers.generator import GeneratorTrainer, GeneratorTrainerConfig
from extswap_training.trainers.identity import IdentityTrainer, IdentityTrainerConfig
from extswap_training.trainers.landmarks import LandmarkTrainer, LandmarkTrainerConfig
from extswap_training.trainers.mapper import MapperTrainer, MapperTrainerConfig
from extswap_training.trainers.seeds import SeedsTrainer, SeedsTrainerConfig
from extswap_training.trainers.swap.config import FINISH, GROW, POLISH, SWAP
from extswap_training.trainers.swap.trainer import SwapTrainer

START_FILE = "start.txt"  # the fingerprint of the --from model
OPTIONAL_NETWORKS = ("fusion", "recogniser")  # a model can swap without these


@dataclass(frozen=True)
class Stage:
    name: str
    trainer_class: Callable[[StageContext, Any], Trainer]
    config: Any
    default_minutes: float
    writes: tuple[str, ...]
    """The networks that it trains and exports. It continues them from earlier stages."""
    reads: tuple[str, ...] = ()
    """The other networks that it needs."""
    inherits: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """Modules taken from earlier checkpoints: {module name: {stage name: checkpoint key}}."""
    min_image_size: int = 0
    """The stage is skipped unless some training image has this size."""

    def supersedes(self, earlier: "Stage") -> bool:
        """Whether this stage continues anything that `earlier` trains."""
        inherits_module = any(earlier.name in keys for keys in self.inherits.values())
        return inherits_module or bool(set(self.writes) & set(earlier.writes))


SWAP_NETWORKS = ("generator", "attributes", "mapper")
SWAP_DISCRIMINATORS = {
    "patch_discriminator": {
        "generator": "critic",
        "swap": "critic",
        "grow": "critic",
        "finish": "critics.0",
    },
    "close_up_discriminator": {"grow": "close_critic"},
    "latent_discriminator": {"finish": "discriminator"},
}

# fmt: off
STAGES = (
    Stage("landmarks", LandmarkTrainer, LandmarkTrainerConfig(), 15, writes=("landmarks",)),
    Stage("identity", IdentityTrainer, IdentityTrainerConfig(), 172, writes=("identity",)),
    Stage("generator", GeneratorTrainer, GeneratorTrainerConfig(), 62, writes=("generator",)),
    Stage("mapper", MapperTrainer, MapperTrainerConfig(), 8, writes=("attributes", "mapper"),
          reads=("generator",)),
    Stage("swap", SwapTrainer, SWAP, 94, writes=SWAP_NETWORKS,
          reads=("landmarks",), inherits=SWAP_DISCRIMINATORS),
    Stage("grow", SwapTrainer, GROW, 70, writes=SWAP_NETWORKS,
          reads=("landmarks",), inherits=SWAP_DISCRIMINATORS, min_image_size=256),
    Stage("finish", SwapTrainer, FINISH, 82, writes=("mapper",),
          reads=("generator", "attributes", "landmarks"), inherits=SWAP_DISCRIMINATORS),
    Stage("seeds", SeedsTrainer, SeedsTrainerConfig(), 5, writes=("generator",)),
    Stage("polish", SwapTrainer, POLISH, 243, writes=SWAP_NETWORKS,
          reads=("landmarks",), inherits=SWAP_DISCRIMINATORS),
    Stage("curate", CurateTrainer, CurateTrainerConfig(), 70, writes=("generator",)),
    Stage("fusion", FusionTrainer, FusionTrainerConfig(), 200, writes=("fusion",),
          reads=FROZEN_NETWORKS, min_image_size=256),
)
# fmt: on
STAGE_NAMES = [stage.name for stage in STAGES]


def _get_bundle_directory(run: Run, stage_name: str) -> Path:
    return run.directory / stage_name / "bundle"


def read_stage_progress(run: Run, stage_name: str) -> TrainingProgress:
    return read_exported_progress(_get_bundle_directory(run, stage_name))


def _find_newest_bundle(run: Run, network_name: str, stage_names: Sequence[str]) -> Bundle | None:
    """The last bundle of these stages that contains the network, or else the start bundle."""
    directories = [_get_bundle_directory(run, name) for name in reversed(stage_names)]
    bundles = [Bundle(path) for path in directories if (path / MANIFEST_FILE).exists()]
    return next((x for x in [*bundles, run.start_bundle] if x and network_name in x), None)


def create_trainer(run: Run, stage_name: str) -> Trainer:
    """The trainer of a stage, initialized from the stages before it."""
    index = STAGE_NAMES.index(stage_name)
    stage, earlier_names = STAGES[index], STAGE_NAMES[:index]
    network_sources = {
        name: _find_newest_bundle(run, name, earlier_names) for name in stage.writes + stage.reads
    }
    module_sources = {
        module: [(run.directory / name, keys[name]) for name in earlier_names[::-1] if name in keys]
        for module, keys in stage.inherits.items()
    }
    context = StageContext(run, stage_name, network_sources, module_sources)
    return stage.trainer_class(context, stage.config)


def _check_start_bundle(run: Run) -> None:
    """A run must resume from the model that it started from. `starter` changes with releases."""
    if not run.start_bundle:
        return
    path, fingerprint = run.directory / START_FILE, run.start_bundle.manifest.networks.fingerprint
    if path.exists():
        is_same = path.read_text() == fingerprint
    else:  # releases before 0.4 wrote checkpoints without START_FILE, and had other starters
        has_checkpoints = any(run.directory.glob(f"*/{CHECKPOINT_FILE}"))
        is_same = not (has_checkpoints and run.start_bundle.directory == STARTER_DIRECTORY)
    if not is_same:
        raise TrainingFailed(
            f"{run.directory} was started from another model than {run.start_bundle.directory}. "
            "Pass that model as --from, such as a copy of the earlier release's starter, or train "
            "in a new directory."
        )
    distributed.wait_for_all_ranks()
    if distributed.is_main_rank():
        run.directory.mkdir(parents=True, exist_ok=True)
        path.write_text(fingerprint)


def _check_not_superseded(run: Run, stage: Stage) -> None:
    for later in STAGES[STAGES.index(stage) + 1 :]:
        if later.supersedes(stage) and read_stage_progress(run, later.name).steps:
            raise TrainingFailed(
                f"The {later.name} stage has continued from the {stage.name} stage, so further "
                f"{stage.name} training would be lost. Write a bundle, and pass it as --from with "
                "a new --run directory."
            )


def _has_image_of_size(run: Run, min_size: int) -> bool:
    return any(read_dataset_index(path).image_sizes.max() >= min_size for path in run.data_paths)


def run_stages(run: Run, minutes: Mapping[str, float]) -> None:
    """Train each stage in `minutes` up to that total, in the order of `STAGES`."""
    _check_start_bundle(run)
    for stage in STAGES:
        name = stage.name
        if read_stage_progress(run, name).seconds >= 60 * minutes.get(name, 0):
            continue
        if stage.min_image_size and not _has_image_of_size(run, stage.min_image_size):
            print(f"Skipping the {name} stage: no training image has {stage.min_image_size} px.")
            continue
        _check_not_superseded(run, stage)
        budget, bundle_directory = Budget(minutes[name]), _get_bundle_directory(run, name)
        run_training(create_trainer(run, name), run.directory / name, budget, bundle_directory)


def write_bundle(run: Run, output_directory: Path, name: str, licence: str) -> Bundle:
    """Assemble the newest version of each network, with a record of the training."""
    networks, trained_names = {}, set()
    for network_name in ARCHITECTURES:
        if source := _find_newest_bundle(run, network_name, STAGE_NAMES):
            networks[network_name] = source.load(network_name)
            if source is not run.start_bundle:  # rounding the others would change their hashes
                trained_names.add(network_name)
        elif network_name not in OPTIONAL_NETWORKS:
            raise TrainingFailed(f"No stage has trained the {network_name} network yet.")
    progress = {stage_name: read_stage_progress(run, stage_name) for stage_name in STAGE_NAMES}
    record: dict[str, JsonValue] = {
        "data": [path.name for path in run.data_paths],
        "teacher": run.teacher_path.name,
        "device": run.device.type,
        "stages": {stage_name: asdict(x) for stage_name, x in progress.items() if x.steps},
    }
    if run.start_bundle:
        record["continued_from"] = run.start_bundle.manifest.training
    bundle = save_bundle(
        output_directory,
        networks,
        name=name,
        licence=licence,
        training=record,
        half_names=trained_names,
    )
    basis_copy = output_directory / CODES_FILE
    if run.basis_path.exists() and run.basis_path.resolve() != basis_copy.resolve():
        shutil.copyfile(run.basis_path, basis_copy)
    return bundle
