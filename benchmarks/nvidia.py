"""Compare the speed and outputs of our StyleGAN2 and NVIDIA's, with the same random weights.

    python benchmarks/nvidia.py CHECKOUT [--device cuda] [--chart docs/speed.png]

CHECKOUT is a clone of NVlabs/stylegan2-ada-pytorch, which is for research and evaluation only.
"""

import argparse
import dataclasses
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from harness import Service, create_chart, describe_machine
from PIL import Image
from torch.nn import functional as F

from extswap.bundles.store import save_bundle
from extswap.networks.generator import Generator, GeneratorConfig
from extswap.runtime.devices import move_to_device
from extswap.runtime.process import configure_process
from extswap_training.data.images import ImageDataset
from extswap_training.engine.trainer import Step
from extswap_training.trainers.gan.config import make_auto_config
from extswap_training.trainers.gan.trainer import GanTrainer

MAX_RELATIVE_ERROR = {"cpu": 1e-4, "cuda": 2e-2}  # fp32 and fp16
SYNTHESIS_CASES = {  # (resolution, batch size)
    "cpu": [(1024, 1), (1024, 4), (256, 1)],
    "cuda": [(1024, 1), (1024, 16), (256, 1)],
}
TRAINING_RESOLUTION = 128
LATENT_DIM = 512
SYNTHESIS_GFLOP = 148.1  # one 1024 px image
CONVOLUTION_GFLOP = 19.33  # one 3x3 convolution of 512 channels at 64 px


class Comparison(NamedTuple):
    label: str
    nvidia_s: float
    extswap_s: float
    relative_error: float

    @property
    def speedup(self) -> float:
        return self.nvidia_s / self.extswap_s


def measure_alternating_s(functions: list[Callable], device, round_count: int) -> list[float]:
    """Return each function's median duration, after one warm-up round."""
    durations_s = [[] for _ in functions]
    for _ in range(1 + round_count * (5 if device.type == "cuda" else 1)):
        for function, samples in zip(functions, durations_s, strict=True):
            start_time = time.perf_counter()
            function()
            torch.get_device_module(device).synchronize()
            samples.append(time.perf_counter() - start_time)
    return [statistics.median(samples[1:]) for samples in durations_s]


def check_relative_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    """Return the maximum error relative to the largest output, or exit if it is too large."""
    error = ((actual - expected).abs().max() / expected.abs().max()).item()
    if not error <= (limit := MAX_RELATIVE_ERROR[actual.device.type]):
        sys.exit(f"The relative error must be at most {limit:.0e}, got {error:.1e}.")
    return error


def create_random_generator(resolution: int, device) -> Generator:
    config = GeneratorConfig(resolution, channel_base=32768 if resolution > 256 else 16384)
    generator = Generator(config).requires_grad_(False)
    for name, parameter in generator.named_parameters():
        if name.endswith(("bias", "noise_strength")):
            parameter += 0.1  # at their initial 0, these would not affect the comparison
    return move_to_device(generator, device)


def get_nvidia_options(config: GeneratorConfig, device) -> dict:
    num_fp16_res = 4 if device.type == "cuda" else 0
    return {"channel_base": config.channel_base, "conv_clamp": 256, "num_fp16_res": num_fp16_res}


def convert_generator(generator: Generator, device) -> torch.nn.Module:
    from training import networks  # in NVIDIA's checkout

    config = generator.config
    converted = networks.Generator(
        z_dim=LATENT_DIM,
        c_dim=0,
        w_dim=LATENT_DIM,
        img_resolution=config.resolution,
        img_channels=3,
        mapping_kwargs={"num_layers": config.mapping_layers},
        synthesis_kwargs=get_nvidia_options(config, device),
    )
    converted.load_state_dict(generator.state_dict(), strict=False)  # it also has filter buffers
    return converted.to(device)


def convert_discriminator(trainer: GanTrainer, device) -> torch.nn.Module:
    from training import networks  # in NVIDIA's checkout

    config, state = trainer.config.generator, {}
    for key, value in trainer.discriminator.state_dict().items():
        layer, _, suffix = key.partition(".")
        if layer == "blocks":
            index, _, suffix = suffix.partition(".")
            state[f"b{config.resolution >> int(index)}.{suffix}"] = value
        else:
            state[f"b{config.resolution if layer == 'fromrgb' else 4}.{key}"] = value
    converted = networks.Discriminator(
        0, config.resolution, 3, **get_nvidia_options(config, device)
    )
    converted.load_state_dict(state, strict=False)
    return converted.to(device)


class NvidiaTrainer:
    """NVIDIA's networks and loss, with the weights and penalty intervals of `trainer`."""

    def __init__(self, trainer: GanTrainer, device):
        from training.loss import StyleGAN2Loss  # in NVIDIA's checkout

        generator = convert_generator(trainer.generator, device).requires_grad_(False)
        self.discriminator = convert_discriminator(trainer, device).requires_grad_(False)
        self.config, size = trainer.config, TRAINING_RESOLUTION
        self.images = torch.randn(trainer.batch_size, 3, size, size, device=device)
        self.labels = torch.zeros(trainer.batch_size, 0, device=device)
        self.loss = StyleGAN2Loss(
            device, generator.mapping, generator.synthesis, self.discriminator
        )
        self.networks = {"G": generator, "D": self.discriminator}
        self.optimizers = {
            name: torch.optim.Adam(network.parameters(), 0.002, (0.0, 0.99))
            for name, network in self.networks.items()
        }

    def run_step(self, step_index: int) -> None:
        config, images, labels = self.config, self.images, self.labels
        intervals = {"Gmain": 1, "Dmain": 1}
        intervals |= {"Greg": config.path_length_interval, "Dreg": config.r1_interval}
        for phase, interval in intervals.items():
            if step_index % interval == 0:
                self.networks[phase[0]].requires_grad_(True).zero_grad()
                z = torch.randn(len(images), LATENT_DIM, device=images.device)
                self.loss.accumulate_gradients(phase, images, labels, z, labels, sync=True, gain=1)
                self.networks[phase[0]].requires_grad_(False)
                self.optimizers[phase[0]].step()


@torch.no_grad()
def compare_synthesis(resolution: int, batch_size: int, device) -> Comparison:
    generator = create_random_generator(resolution, device)
    ws = generator.broadcast(generator.mapping(torch.randn(batch_size, LATENT_DIM, device=device)))
    nvidia_generator = convert_generator(generator, device).eval()
    run_nvidia = partial(nvidia_generator.synthesis, ws, noise_mode="const")
    run_extswap = partial(generator.synthesis, ws)
    error = check_relative_error(run_extswap(), run_nvidia())
    round_count = 3 if resolution > 256 else 15
    durations_s = measure_alternating_s([run_nvidia, run_extswap], device, round_count)
    return Comparison(f"{resolution} px synthesis, batch {batch_size}", *durations_s, error)


def compare_training(device, directory: Path) -> Iterator[Comparison]:
    """Time a mean step without augmentation. Lazy penalties are weighted by their frequency."""
    size, batch_size = TRAINING_RESOLUTION, 32 if device.type == "cuda" else 4
    Image.effect_noise((size, size), 50).save(directory / "noise.png")
    config = dataclasses.replace(make_auto_config(size, 1, batch_size), augment_probability=0)
    trainer = GanTrainer(config, ImageDataset([directory / "noise.png"], size, device))
    nvidia = NvidiaTrainer(trainer, device)
    with torch.no_grad():
        expected_scores = nvidia.discriminator(nvidia.images, nvidia.labels)[:, 0]
        error = check_relative_error(trainer.discriminator(nvidia.images), expected_scores)

    def run_extswap_step(step_index: int, dtype: torch.dtype) -> None:
        trainer.dtype = dtype
        trainer.train_step(Step(step_index, step_index * batch_size))

    cpu_dtypes = list(dict.fromkeys([torch.float32, trainer.dtype]))
    dtypes = [torch.float16] if device.type == "cuda" else cpu_dtypes
    step_functions = [nvidia.run_step, *(partial(run_extswap_step, dtype=d) for d in dtypes)]
    # Of 16 steps, 12 have no penalty, 3 have path length only, and 1 has both penalties.
    step_frequencies = {1: 12 / 16, config.path_length_interval: 3 / 16, config.r1_interval: 1 / 16}
    means_s = np.zeros(len(step_functions))
    for step_index, frequency in step_frequencies.items():
        functions = [partial(function, step_index) for function in step_functions]
        round_count = 2 if step_index == 1 else 1
        means_s += frequency * np.array(measure_alternating_s(functions, device, round_count))
    for dtype, extswap_s in zip(dtypes, means_s[1:], strict=True):
        precision = str(dtype).removeprefix("torch.")
        label = f"{size} px training step, batch {batch_size}, extswap in {precision}"
        yield Comparison(label, means_s[0], extswap_s, error)


def report_generate_latency(directory: Path) -> None:
    """Compare /generate with a lower bound: its FLOPs at the speed of one large convolution."""
    x = torch.randn(1, 512, 64, 64).to(memory_format=torch.channels_last)
    kernel = torch.randn(512, 512, 3, 3).to(memory_format=torch.channels_last)
    networks, convolution_count = {"generator": create_random_generator(1024, "cpu")}, 8
    save_bundle(directory / "model", networks, name="random", licence="")
    with closing(Service(directory, model=directory / "model", devices="cpu")) as service:
        http = service.wait_until_ready().http
        functions = [
            lambda: [F.conv2d(x, kernel, padding=1) for _ in range(convolution_count)],
            lambda: http.post("/generate").raise_for_status(),
        ]
        convolutions_s, latency_s = measure_alternating_s(functions, x.device, round_count=15)
    bound_s = SYNTHESIS_GFLOP / CONVOLUTION_GFLOP * convolutions_s / convolution_count
    ratio = latency_s / bound_s
    print(f"/generate, 1024 px: {latency_s:.2f} s, {ratio:.2f}x the bound of {bound_s:.2f} s")


def plot_speedups(comparisons: list[Comparison], output_path: Path) -> None:
    with create_chart(output_path, height=2.4) as axes:
        bars = axes.barh([row.label for row in comparisons], [row.speedup for row in comparisons])
        axes.bar_label(bars, fmt="%.1fx", padding=3)
        axes.axvline(1, color="black", linewidth=1)
        axes.invert_yaxis()
        axes.set_xlabel("Speed relative to NVIDIA's code")


def main(directory: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout")
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--chart", type=Path)
    arguments = parser.parse_args()
    sys.path.insert(0, arguments.checkout)
    configure_process()  # a worker's malloc thresholds, for both implementations
    warnings.simplefilter("ignore")
    device, torch.backends.cudnn.benchmark = arguments.device, True
    print(torch.cuda.get_device_name(device) if device.type == "cuda" else describe_machine())
    print("| Workload | NVIDIA | extswap | Speed-up | Difference |\n|---|---|---|---|---|")
    synthesis_rows = (compare_synthesis(*case, device) for case in SYNTHESIS_CASES[device.type])
    comparisons = []
    for row in chain(synthesis_rows, compare_training(device, directory)):
        comparisons.append(row)
        durations = f"{row.nvidia_s:.3f} s | {row.extswap_s:.3f} s"
        print(f"| {row.label} | {durations} | {row.speedup:.2f}x | {row.relative_error:.0e} |")
    if device.type == "cpu":
        report_generate_latency(directory)
    if arguments.chart:
        plot_speedups(comparisons, arguments.chart)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
