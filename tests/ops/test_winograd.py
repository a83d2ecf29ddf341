import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from extswap.ops import winograd


@given(st.integers(1, 9), st.integers(1, 9), st.integers(1, 5), st.integers(1, 11))
def test_winograd_matches_direct_convolution(in_channels, out_channels, tile_count, width):
    x = torch.randn(1, in_channels, 4 * tile_count, width)
    kernel = torch.randn(out_channels, in_channels, 3, 3)
    actual = winograd.conv2d(x, winograd.transform_kernel(kernel))
    torch.testing.assert_close(actual, F.conv2d(x, kernel, padding=1), atol=2e-4, rtol=1e-4)
