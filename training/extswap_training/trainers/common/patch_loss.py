"""The loss that keeps edited faces photographic, for the swap and fusion trainers."""

from torch import Tensor

from extswap.runtime.devices import move_to_device
from extswap_training.discriminators.losses import (
    compute_generator_loss,
)
from extswap_training.discriminators.patch import (
    FeaturePyramid,
    PatchDiscriminator,
    compute_feature_loss,
)
from extswap_training.engine.trainer import Losses
from extswap_training.trainers.common.context import StageContext


class PatchLoss:
    """The perceptual loss and the patch discriminator, on whole faces."""

    def __init__(self, context: StageContext):
        run = context.run
        self.features = FeaturePyramid(run.preset.feature_model, run.device)
        self.discriminator: PatchDiscriminator = move_to_device(PatchDiscriminator(), run.device)
        context.load_inherited_state("patch_discriminator", self.discriminator)

    def __call__(self, images: Tensor, targets: Tensor, weights: Tensor) -> Losses:
        fake, real = self.features(images), self.features(targets)
        return {
            "features": compute_feature_loss(fake, real, weights),
            "adversarial": compute_generator_loss(self.discriminator, fake),
            "critic": self.discriminator.compute_hinge_loss(fake, real),
        }
