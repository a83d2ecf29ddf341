"""Each fast path, and the dispatch among them, against the reference implementation."""

from functools import partial
from unittest import mock

import pytest
import torch

from extswap.ops import dispatch, fast_conv
from extswap.ops.reference import modulated_conv2d

GAIN = 1.5
assert_close = partial(torch.testing.assert_close, atol=1e-4, rtol=1e-4)


def make_inputs(batch_size, kernel_size=3, channels=6, size=12, requires_grad=False):
    """x, weight, styles and bias."""
    x_shape, weight_shape = (batch_size, channels, size, size + 2), (5, channels)
    shapes = [x_shape, (*weight_shape, kernel_size, kernel_size), (batch_size, channels), (5,)]
    return [torch.randn(shape, requires_grad=requires_grad) for shape in shapes]


def compute_reference(x, weight, styles, bias, gain=1, **options):
    return gain * (modulated_conv2d(x, weight, styles, **options) + bias[:, None, None])


def compute_gradients(output, inputs):
    """The gradients of a loss, and those of a penalty on its gradient, as in path length."""
    gradients = torch.autograd.grad(output.sin().mean(), inputs, create_graph=True)
    return *gradients, *torch.autograd.grad(gradients[2].square().sum(), inputs)


@pytest.mark.parametrize("layout", ["direct", "transposed"])
@pytest.mark.parametrize("batch_size", [1, 3])
def test_scaled_activations_match_reference_values_and_gradients(layout, batch_size):
    inputs = make_inputs(batch_size, requires_grad=True)
    actual = fast_conv.convolve_scaled_activations(*inputs, GAIN, layout)
    expected = compute_reference(*inputs, GAIN, upsample=layout == "transposed")
    assert_close(actual, expected)
    assert_close(compute_gradients(actual, inputs), compute_gradients(expected, inputs), atol=1e-6)


@pytest.mark.parametrize(
    ("convolve", "layout"),
    [
        (fast_conv.convolve_folded_styles, "direct"),
        (fast_conv.convolve_folded_styles, "transposed"),
        (fast_conv.convolve_scaled_activations, "winograd"),
    ],
)
def test_single_sample_paths_match_reference(convolve, layout):
    inputs = make_inputs(1)
    expected = compute_reference(*inputs, GAIN, upsample=layout == "transposed")
    assert_close(convolve(*inputs, GAIN, layout), expected)


@pytest.mark.parametrize("layout", ["direct", "transposed"])
def test_fp16_does_not_overflow_with_large_weights_and_styles(layout):
    x, weight, styles, bias = make_inputs(2)
    inputs = 1e5 * weight, 1e5 * styles, bias
    actual = fast_conv.convolve_scaled_activations(x.half(), *inputs, GAIN, layout)
    expected = compute_reference(x, *inputs, GAIN, upsample=layout == "transposed")
    assert_close(actual.float(), expected, atol=0.02, rtol=0.01)


@pytest.mark.parametrize(
    ("project", "batch_size"),
    [(fast_conv.project_with_conv, 1), (fast_conv.project_with_matmul, 3)],
)
def test_projections_match_reference_values_and_gradients(project, batch_size):
    inputs = make_inputs(batch_size, kernel_size=1, requires_grad=True)
    actual, expected = project(*inputs), compute_reference(*inputs, demodulate=False)
    assert_close(actual, expected)
    assert_close(compute_gradients(actual, inputs), compute_gradients(expected, inputs), atol=1e-6)


@pytest.mark.parametrize(
    ("batch_size", "channels", "size", "upsample", "grad_enabled", "path", "layout"),
    [
        (1, 128, 64, False, False, "convolve_scaled_activations", "winograd"),
        (1, 128, 64, False, True, "convolve_scaled_activations", "direct"),
        (2, 128, 64, False, False, "convolve_scaled_activations", "direct"),
        (1, 128, 66, False, False, "convolve_folded_styles", "direct"),
        (1, 128, 64, True, False, "convolve_folded_styles", "transposed"),
        (1, 6, 12, False, False, "convolve_folded_styles", "direct"),
        (1, 6, 4, False, False, "convolve_scaled_activations", "direct"),
    ],
)
def test_dispatch_selects_the_expected_path(
    batch_size, channels, size, upsample, grad_enabled, path, layout
):
    inputs = make_inputs(batch_size, channels=channels, size=size)
    with (
        mock.patch.object(fast_conv, path, wraps=getattr(fast_conv, path)) as spy,
        torch.set_grad_enabled(grad_enabled),
    ):
        actual = dispatch.apply_modulated_conv(*inputs, GAIN, upsample)
    assert spy.call_args.args[-1] == layout
    assert_close(actual, compute_reference(*inputs, GAIN, upsample=upsample))
