"""The mathematics of training: sampling, augmentation, the model, the optimiser and the one loop."""

from reidkit.training.augmentation import Augment, draw_choices
from reidkit.training.loop import Trainer
from reidkit.training.model import Model
from reidkit.training.optimiser import rate_at
from reidkit.training.sampling import draw_batches, image_pools, stream
from reidkit.training.winograd import fewer_products

__all__ = [
    "Augment",
    "Model",
    "Trainer",
    "draw_batches",
    "draw_choices",
    "fewer_products",
    "image_pools",
    "rate_at",
    "stream",
]
