"""Sampling, augmentation, the model, the optimiser and the one training loop. Start with `loop.py`."""

from importlib import import_module
from typing import TYPE_CHECKING

from reidkit.training.augmentation import Augment, draw_choices
from reidkit.training.loop import Trainer
from reidkit.training.model import Model
from reidkit.training.optimiser import rate_at
from reidkit.training.randomness import stream
from reidkit.training.sampling import draw_batches, image_pools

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

if TYPE_CHECKING:
    from reidkit.workbench.speed.winograd import fewer_products as fewer_products
else:

    def __getattr__(name: str) -> object:
        """Finds `rk.training.fewer_products`. It is a speed-up, so it lives in the workbench and loads when used."""
        if name == "fewer_products":
            return import_module("reidkit.workbench.speed.winograd").fewer_products
        raise AttributeError(f"module 'reidkit.training' has no attribute {name!r}")
