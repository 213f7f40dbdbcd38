import pytest
import torch

from reidkit import data
from reidkit.training.device import PixelSource
from reidkit.training.loop import Trainer


@pytest.fixture
def trainer_of():
    def build(experiment, precision=torch.float32, device="cpu"):
        device = torch.device(device)
        pixels = PixelSource(data.pixels(experiment.data.train, experiment.recipe.image_size), device)
        return Trainer(experiment, pixels, device, precision)

    return build
