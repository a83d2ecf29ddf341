"""The exponential moving average (EMA) of a network's parameters."""

from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn


def update_ema(average: nn.Module, network: nn.Module, decay: float) -> None:
    """average = decay * average + (1 - decay) * network. Buffers are not changed.

    `AveragedModel` is not used: it has a constant decay, and would change the checkpoint's keys.
    """
    get_ema_multi_avg_fn(decay)(list(average.parameters()), list(network.parameters()), None)
