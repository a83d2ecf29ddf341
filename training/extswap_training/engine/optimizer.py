"""Muon for matrices and convolution kernels, and Adam for all other parameters."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from extswap_training.engine import distributed
from extswap_training.engine.precision import get_fast_dtype

ADAM_UPDATE_RMS = 0.2  # at a learning rate of 1
MIN_MUON_DIM = 16  # thinner matrices gain nothing from orthogonalized updates


@dataclass(frozen=True)
class OptimizerConfig:
    lr: float
    """On Adam's scale. Muon's updates are scaled to the same RMS."""
    weight_decay: float = 0.0
    """Applies only to the parameters that Muon updates."""
    momentum: float = 0.9
    """Muon's momentum, and Adam's beta1."""
    beta2: float = 0.99
    use_muon: bool = True


def _view_as_matrix(tensor: Tensor) -> Tensor:
    """A kernel as [O, HWI], which shares its memory if it is channels-last."""
    return tensor.permute(0, 2, 3, 1).flatten(1) if tensor.ndim == 4 else tensor


class Muon(torch.optim.Muon):
    """Falls back to fp32 on hardware without bf16, where torch's Muon is far slower."""

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        lr, momentum, (a, b, c) = group["lr"], group["momentum"], group["ns_coefficients"]
        for matrix in (matrix for matrix in group["params"] if matrix.grad is not None):
            if not (state := self.state[matrix]):
                state["momentum_buffer"] = torch.zeros_like(matrix)
            buffer = state["momentum_buffer"].lerp_(matrix.grad, 1 - momentum)
            x = matrix.grad.lerp(buffer, momentum).to(get_fast_dtype(matrix.device))
            is_tall = x.shape[0] > x.shape[1]
            x = (x.T if is_tall else x) / x.norm().clamp_min(group["eps"])
            for _ in range(group["ns_steps"]):  # Newton-Schulz: all singular values go to about 1
                gram = x @ x.T
                x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
            matrix.mul_(1 - lr * group["weight_decay"])
            matrix.add_(x.T if is_tall else x, alpha=-lr * ADAM_UPDATE_RMS * max(x.shape) ** 0.5)


class Optimizer:
    """Updates those of `parameters` that require gradients. Their order is part of a checkpoint."""

    def __init__(self, parameters: Iterable[nn.Parameter], config: OptimizerConfig):
        self.config = config
        self.parameters = [p for p in parameters if p.requires_grad]
        self._matrix_views = {
            p: _view_as_matrix(p.detach())
            for p in self.parameters
            if config.use_muon
            and p.ndim in (2, 4)
            and min(_view_as_matrix(p).shape) >= MIN_MUON_DIM
        }
        if any(view.data_ptr() != p.data_ptr() for p, view in self._matrix_views.items()):
            raise ValueError("Muon needs channels-last kernels. Call move_to_device first.")
        adam_parameters = [p for p in self.parameters if p not in self._matrix_views]
        betas = config.momentum, config.beta2
        self.torch_optimizers: list[torch.optim.Optimizer] = [
            torch.optim.Adam(adam_parameters, config.lr, betas, fused=True)
        ]
        if matrices := list(self._matrix_views.values()):
            options = config.lr, config.weight_decay, config.momentum
            self.torch_optimizers.append(Muon(matrices, *options, adjust_lr_fn="match_rms_adamw"))

    def step(self, lr_factor: float = 1.0, grad_scaler: torch.amp.GradScaler | None = None) -> None:
        """Average the gradients over the ranks, apply them, and clear them.

        Pass the `grad_scaler` that scaled the loss. It sees the averaged gradients, so all ranks
        skip the same steps.
        """
        gradients = [p.grad for p in self.parameters if p.grad is not None]
        distributed.average_tensors(gradients)
        if not (grad_scaler and grad_scaler.is_enabled()):
            for gradient in gradients:
                gradient.nan_to_num_(0, 1e5, -1e5)  # a single fp16 overflow must not end a run
        for parameter, view in self._matrix_views.items():
            view.grad = None if parameter.grad is None else _view_as_matrix(parameter.grad)
        for optimizer in self.torch_optimizers:
            optimizer.param_groups[0]["lr"] = self.config.lr * lr_factor
            if grad_scaler:
                grad_scaler.step(optimizer)
            else:
                optimizer.step()
        for parameter in self.parameters:
            parameter.grad = None

    def scale_moments(self, factor: float) -> None:
        """Change the state to what gradients multiplied by `factor` would have produced."""
        powers = {"exp_avg": 1, "momentum_buffer": 1, "exp_avg_sq": 2}
        for optimizer in self.torch_optimizers:
            for state in optimizer.state.values():
                for key in powers.keys() & state.keys():
                    state[key] *= factor ** powers[key]

    def state_dict(self) -> list[dict[str, Any]]:
        return [optimizer.state_dict() for optimizer in self.torch_optimizers]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for optimizer, state in zip(self.torch_optimizers, states, strict=True):
            optimizer.load_state_dict(state)
