import pytest
import torch
from torch.nn import functional as F

from extswap_training.discriminators.ada_augment import (
    apply_geometric_transforms,
    augment_images,
    grid_sample_adjoint,
    sample_color_transforms,
    sample_geometric_transforms,
)


def test_integer_shift_does_not_blur():
    images, shift = torch.randn(1, 3, 32, 32), torch.tensor([[[1.0, 0, 3], [0, 1, -2], [0, 0, 1]]])
    shifted = apply_geometric_transforms(images, shift)[..., 10:-10, 10:-10]
    torch.testing.assert_close(shifted, images[..., 8:-12, 13:-7], atol=1e-4, rtol=0)


def test_quarter_rotation_equals_rot90():
    ramp = torch.linspace(-1, 1, 32).expand(1, 3, 32, 32)
    rotated = apply_geometric_transforms(ramp, torch.tensor([[[0.0, -1, 0], [1, 0, 0], [0, 0, 1]]]))
    torch.testing.assert_close(rotated, ramp.rot90(1, (2, 3)), atol=0.06, rtol=0)


def test_each_augmentation_applies_with_probability_p():
    geometric = sample_geometric_transforms(20_000, 32, 0.4)
    color, brightness = sample_color_transforms(20_000, 0.4)
    events = geometric.det() < 0, color.det() < 0, brightness != 0
    assert [x.float().mean().item() for x in events] == pytest.approx([0.2, 0.2, 0.4], abs=0.015)
    identity = torch.eye(3).expand(3, 3, 3)
    assert torch.equal(sample_geometric_transforms(3, 32, 0), identity)
    torch.testing.assert_close(sample_color_transforms(3, 0)[0], identity)


def test_aten_adjoint_equals_autograd():
    images, grid = torch.randn(2, 3, 8, 8, requires_grad=True), torch.randn(2, 5, 5, 2)
    output = F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)
    gradient = torch.randn_like(output)
    (expected,) = torch.autograd.grad(output, images, gradient)
    torch.testing.assert_close(grid_sample_adjoint(gradient, grid, images.detach()), expected)


def test_first_and_second_order_gradients_are_correct():
    def augment_and_square(images):
        torch.manual_seed(1)
        return augment_images(images, 1.0).square()

    images = torch.randn(1, 3, 8, 8, dtype=torch.double, requires_grad=True)
    assert torch.autograd.gradcheck(augment_and_square, images, fast_mode=True)
    assert torch.autograd.gradgradcheck(augment_and_square, images, fast_mode=True)
