from types import SimpleNamespace

import pytest
import torch

from extswap_training.engine.precision import create_grad_scaler, get_half_dtype, has_native_bf16
from support.training import CPU


def test_bf16_query_for_older_torch_agrees_with_the_public_one(monkeypatch):
    expected = has_native_bf16(CPU)
    older_module = SimpleNamespace(_is_avx512_bf16_supported=torch.cpu._is_avx512_bf16_supported)
    monkeypatch.setattr(torch, "cpu", older_module)
    assert has_native_bf16(CPU) == expected
    assert get_half_dtype(CPU) == (torch.bfloat16 if expected else torch.float32)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_loss_scaling_is_enabled_only_for_fp16(dtype):
    assert create_grad_scaler(CPU, dtype).is_enabled() == (dtype == torch.float16)
