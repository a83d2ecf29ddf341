import copy

import pytest
import torch

from extswap.runtime.devices import move_to_device
from extswap_training.engine.optimizer import Muon, Optimizer, OptimizerConfig


@pytest.mark.parametrize("shape", [(16, 48), (48, 16)])
def test_muon_matches_torch_and_loads_its_state(shape):
    expected = torch.randn(shape)
    reference = torch.optim.Muon([expected], 0.1, 0.05, 0.9, adjust_lr_fn="match_rms_adamw")
    expected.grad = torch.randn(shape)
    reference.step()
    initial, actual = expected.clone(), expected.clone()
    resumed = Muon([actual])
    resumed.load_state_dict(copy.deepcopy(reference.state_dict()))
    for _ in range(3):
        actual.grad = expected.grad = torch.randn(shape)
        resumed.step()
        reference.step()
    assert (actual - expected).norm() < 0.03 * (expected - initial).norm()


def train_convolution(grad_scaler, loss_factor=1.0):
    torch.manual_seed(0)
    layer = move_to_device(torch.nn.Conv2d(16, 16, 3), "cpu")
    initial_state = copy.deepcopy(layer.state_dict())
    optimizer = Optimizer(layer.parameters(), OptimizerConfig(0.01))
    for _ in range(2):
        loss = loss_factor * layer(torch.randn(2, 16, 4, 4)).square().mean()
        grad_scaler.scale(loss).backward()
        optimizer.step(grad_scaler=grad_scaler)
        grad_scaler.update()
    return initial_state, layer.state_dict()


def test_loss_scaling_does_not_change_the_update():
    _, scaled = train_convolution(torch.amp.GradScaler("cpu"))
    _, unscaled = train_convolution(torch.amp.GradScaler("cpu", enabled=False))
    torch.testing.assert_close(scaled, unscaled)


def test_gradient_overflow_skips_the_step_and_lowers_the_scale():
    grad_scaler = torch.amp.GradScaler("cpu", init_scale=256.0)
    initial, final = train_convolution(grad_scaler, loss_factor=torch.inf)
    torch.testing.assert_close(final, initial, atol=0, rtol=0)
    assert grad_scaler.get_scale() == 64
