"""The identity, attribute and landmark networks, and the mapper that consumes their outputs."""

import pytest
import torch
from torch.nn import functional as F

from extswap.bundles.catalog import STARTER_DIRECTORY
from extswap.bundles.store import Bundle
from extswap.networks.attributes import AttributeConfig, AttributeEncoder
from extswap.networks.identity import IdentityConfig, IdentityEncoder, TransformerBlock
from extswap.networks.landmarks import LandmarkConfig, LandmarkNetwork
from extswap.networks.mapper import Mapper, MapperConfig


def test_default_configs_have_the_sizes_in_the_paper():
    with torch.device("meta"):
        identity = IdentityEncoder(IdentityConfig())
        attributes = AttributeEncoder(AttributeConfig())
        ws = Mapper(MapperConfig())(
            identity(torch.empty(2, 3, 112, 112)), attributes(torch.empty(2, 3, 256, 256))
        )
    assert identity.position.shape == (1, 197, 512)
    assert attributes.num_features == 1792
    assert ws.shape == (2, 18, 512)


def test_attention_is_scaled_by_the_full_width():
    block = TransformerBlock(IdentityConfig(width=16, heads=4, mlp_width=8))
    x = torch.randn(2, 5, 16)
    q, k, v = block.qkv(block.norm(x)).view(2, 5, 3, 4, 4).permute(2, 0, 3, 1, 4)
    attended = (q @ k.mT / 16**0.5).softmax(3) @ v
    residual = x + block.out(attended.transpose(1, 2).flatten(2))
    torch.testing.assert_close(block(x), residual + block.mlp(residual))


def test_starter_mapper_predicts_a_distinct_style_for_each_layer():
    mapper = Bundle(STARTER_DIRECTORY).load("mapper")
    attributes = torch.zeros(1, mapper.config.attribute_dim)
    ws = mapper(F.normalize(torch.ones(1, 512)), attributes, torch.zeros(1, 2))
    assert torch.pdist(ws[0]).min() > 0.01


@pytest.mark.parametrize(("name", "size"), [("landmarks", 128), ("identity", 112)])
def test_serving_networks_have_folded_batch_norms_and_unchanged_outputs(library, name, size):
    folded, original = (
        getattr(library.runner.components, name),
        Bundle(STARTER_DIRECTORY).load(name),
    )
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in folded.modules())
    faces = 2 * torch.rand(2, 3, size, size) - 1
    torch.testing.assert_close(folded(faces), original(faces), rtol=1e-3, atol=1e-3)


def test_landmarks_are_differentiable():
    faces = torch.randn(2, 3, 128, 128, requires_grad=True)
    LandmarkNetwork(LandmarkConfig())(faces).points[..., :2].sum().backward()
    assert faces.grad.abs().sum() > 0
