"""The controller of ADA's augmentation probability."""

import torch
from torch import Tensor, nn

from extswap_training.engine import distributed

ADA_INTERVAL = 4  # steps between adjustments
ADA_TARGET = 0.6  # for the mean sign of the discriminator's logits on real images


class AdaState(nn.Module):
    """The running statistics of StyleGAN2-ADA, as buffers so that they are checkpointed."""

    p: Tensor  # the augmentation probability
    path_mean: Tensor  # the moving average of path lengths
    sign_sum: Tensor  # of the mean signs since the last adjustment

    def __init__(self) -> None:
        super().__init__()
        for name in ("p", "path_mean", "sign_sum"):
            self.register_buffer(name, torch.zeros([]))

    def record_real_logits(self, real_logits: Tensor) -> Tensor:
        """Accumulate and return their mean sign over all ranks."""
        mean_sign = real_logits.detach().sign().mean()
        distributed.average_tensors([mean_sign])
        self.sign_sum += mean_sign
        return mean_sign

    def adjust_probability(self, step_index: int, rate: float, target: float = ADA_TARGET) -> None:
        """Raise `p` by `rate` per step while the mean sign exceeds `target`, and else lower it."""
        if (step_index + 1) % ADA_INTERVAL == 0:
            direction = (self.sign_sum / ADA_INTERVAL - target).sign()
            self.p.add_(ADA_INTERVAL * rate * direction).clamp_(0, 1)
            self.sign_sum.zero_()
