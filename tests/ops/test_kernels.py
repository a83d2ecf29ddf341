import weakref

import torch

from extswap.ops.kernels import get_kernel, get_tensor_version


def get_values(weight):
    return get_kernel(weight, torch.float32, "direct").values


def test_tensor_version_changes_only_when_the_tensor_does():
    tensor = torch.zeros(3)
    initial_version = get_tensor_version(tensor)
    tensor.sum()
    assert get_tensor_version(tensor) == initial_version
    tensor[0] = 1
    modified_version = get_tensor_version(tensor)
    tensor.data = torch.ones(3)
    assert len({initial_version, modified_version, get_tensor_version(tensor)}) == 3


def test_frozen_kernel_is_cached_until_the_weight_changes():
    weight = torch.randn(4, 2, 3, 3)
    values = get_values(weight)
    assert get_values(weight) is values
    weight.neg_()
    assert torch.equal(get_values(weight), -values)


def test_unfrozen_weight_bypasses_the_cache():
    weight = torch.randn(4, 2, 3, 3)
    get_values(weight)
    assert get_values(weight.requires_grad_()).requires_grad


def test_cached_kernel_is_freed_with_its_weight():
    weight = torch.randn(4, 2, 3, 3)
    values = weakref.ref(get_values(weight))
    assert values() is not None
    del weight
    assert values() is None


def test_kernel_cached_in_inference_mode_supports_gradients():
    weight, x = torch.randn(4, 2, 3, 3), torch.ones([], requires_grad=True)
    with torch.inference_mode():
        get_values(weight)
    (x * get_values(weight)).sum().backward()
    assert x.grad is not None
