import torch

from extswap.networks.generator import GeneratorConfig
from extswap_training.discriminators.stylegan2 import Discriminator, append_minibatch_std


def test_parameter_count_matches_nvidia_at_1024_px():
    with torch.device("meta"):
        discriminator = Discriminator(GeneratorConfig(), group_size=4)
    assert sum(p.numel() for p in discriminator.parameters()) == 29_012_513


def test_minibatch_std_is_zero_for_identical_samples():
    identical = torch.ones(4, 2, 4, 4)
    varied = torch.tensor([-1.0, 1, -1, 1]).view(4, 1, 1, 1).expand(4, 2, 4, 4)
    assert append_minibatch_std(identical, 4)[:, 2].max() < 1e-3
    torch.testing.assert_close(append_minibatch_std(varied, 4)[:, 2], torch.ones(4, 4, 4))


def test_images_are_assigned_to_heads_cyclically():
    discriminator = Discriminator(GeneratorConfig(8, channel_max=8), group_size=2, head_count=3)
    discriminator.out.weight.data.zero_()
    discriminator.out.bias.data = torch.tensor([1.0, 2, 3])
    assert discriminator(torch.randn(6, 3, 8, 8)).tolist() == [1, 2, 3, 1, 2, 3]
