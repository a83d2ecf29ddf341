import pytest
import torch

from extswap.ops.fir import apply_fir_filter


@pytest.mark.parametrize("padding", [1, 2])
def test_fir_filter_has_correct_first_and_second_order_gradients(padding):
    x = torch.randn(1, 2, 5, 5, dtype=torch.double, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: apply_fir_filter(x, padding, 4), x)
    assert torch.autograd.gradgradcheck(lambda x: apply_fir_filter(x, padding, 4), x)
