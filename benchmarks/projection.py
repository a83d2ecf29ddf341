"""Measure error against time for /project and for StyleGAN2's projector, under the same loss.

python benchmarks/projection.py DATASET [--count 4] [--chart docs/projection.png]
"""

import argparse
import math
import time
from pathlib import Path

import numpy as np
import torch
from harness import create_chart, describe_machine

from extswap import ExtSwap
from extswap.faces.selection import align_largest_face
from extswap.images.decode import decode_image
from extswap.losses.perceptual import compute_perceptual_loss
from extswap.ops.images import pixels_to_images
from extswap.runtime.process import configure_process
from extswap.schemas.defaults import PROJECTION_STEPS
from extswap_training.data.files import list_image_names, open_dataset_root

BASELINE_STEPS = 1000
SAMPLE_INTERVAL_STEPS = 50

Curve = list[tuple[float, float]]  # (elapsed seconds, error)


def crop_largest_face(library: ExtSwap, photo: bytes) -> torch.Tensor:
    """Return the [1, 3, 256, 256] crop that /project reconstructs."""
    image = decode_image(photo, "image", library.settings.image_limits)
    face = align_largest_face(library.runner.analyzer, image)
    return pixels_to_images(face.pixels[None])


def measure_baseline(library: ExtSwap, photo: bytes, space: str) -> Curve:
    """Run StyleGAN2's schedule. The noise maps stay fixed, because a stored latent has none."""
    components, target = library.runner.components, crop_largest_face(library, photo)
    generator, w_std = components.generator, components.w_covariance_root.square().sum().sqrt()
    num_ws = generator.config.num_ws

    def compute_error(w: torch.Tensor) -> torch.Tensor:
        images = generator.synthesis(w.expand(-1, num_ws, -1))
        return compute_perceptual_loss(components.landmarks, images, target).sum()

    w = generator.mapping.w_avg.repeat(1, num_ws if space == "w+" else 1, 1).requires_grad_()
    optimizer, curve, elapsed_s = torch.optim.Adam([w]), [], 0.0
    for step in range(BASELINE_STEPS):
        start_time, progress = time.perf_counter(), step / BASELINE_STEPS
        ramp_up = min(1, progress / 0.05)
        ramp_down = (1 - math.cos(math.pi * min(1, (1 - progress) / 0.25))) / 2
        noise_std = 0.05 * w_std * max(0, 1 - progress / 0.75) ** 2
        optimizer.param_groups[0]["lr"] = 0.1 * ramp_up * ramp_down
        optimizer.zero_grad()
        compute_error(w + noise_std * torch.randn_like(w)).backward()
        optimizer.step()
        elapsed_s += time.perf_counter() - start_time
        if (step + 1) % SAMPLE_INTERVAL_STEPS == 0:
            curve.append((elapsed_s, compute_error(w.detach()).item()))
    return curve


def measure_project(library: ExtSwap, photo: bytes, space: str) -> Curve:
    """Time whole requests, including decoding, detection and screening."""
    curve = []
    for steps in (0, 10, 20, 40, PROJECTION_STEPS):
        start_time = time.perf_counter()
        error = library.project(photo, steps=steps, space=space).error
        curve.append((time.perf_counter() - start_time, error))
    return curve


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="a directory or ZIP of photos")
    parser.add_argument("--count", type=int, default=4)
    parser.add_argument("--chart", type=Path)
    arguments = parser.parse_args()
    configure_process()
    torch.manual_seed(0)
    root = open_dataset_root(arguments.dataset)
    photos = [(root / name).read_bytes() for name in list_image_names(root)[: arguments.count]]
    library = ExtSwap(device="cpu")
    library.project(photos[0], steps=1)  # warm-up
    methods = [("classic", measure_baseline, "--"), ("/project", measure_project, "o-")]
    print(describe_machine())
    with create_chart(arguments.chart) as axes:
        for name, measure_curve, line_style in methods:
            for space in ("w", "w+"):
                label = f"{name}, {space.upper()}"
                curve = np.mean([measure_curve(library, photo, space) for photo in photos], 0)
                points = (f"{error:.4f} at {seconds:.1f} s" for seconds, error in curve[-5:])
                print(label, ", ".join(points))
                axes.plot(*curve.T, line_style, label=label)
        axes.set(xscale="log", xlabel="Seconds", ylabel="Error", ylim=(0, None))
        axes.legend(frameon=False)


if __name__ == "__main__":
    main()
