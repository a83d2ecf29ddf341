import torch

from extswap_training.data.eyewear import compute_edge_strength


def test_edge_strength_is_more_sensitive_to_fading_than_to_a_shift():
    rim = torch.zeros(1, 3, 128, 128)
    rim[:, :, 64] = -0.5
    shifted, faded = rim.roll(1, 2), rim / 4
    assert (shifted - rim).abs().sum() > (faded - rim).abs().sum()
    shift_error, fade_error = (
        (compute_edge_strength(x) - compute_edge_strength(rim)).abs().sum()
        for x in (shifted, faded)
    )
    assert shift_error < fade_error / 2
