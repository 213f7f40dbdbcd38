import numpy as np
import pytest
import torch

import reidkit as rk
from reidkit.training.loop import Trainer
from reidkit.workbench.hardware.device import choose_precision, default_device, noise_images
from reidkit.workbench.pretrained import pretrained_weights
from reidkit.workbench.speed.acceleration import faster_step


@pytest.mark.slow
@pytest.mark.xdist_group("memory")
@pytest.mark.parametrize(("method", "batch", "width"), [("lpgat", 64, 3072), ("cminfonet", 32, 2048)])
def test_the_papers_presets_take_a_real_step_at_full_size(method, batch, width):
    """`short` and `paper` scale share the step: ImageNet ResNet-50, 288×144, the full batch and 395 classes."""
    experiment, device = getattr(rk.presets, method)(rk.data.outline("sysu"), "short"), default_device()
    imagenet = pretrained_weights("imagenet", "resnet50")
    trainer = Trainer(experiment, noise_images((288, 144), device), device, choose_precision("auto", device), imagenet)
    stems = [next(trainer.network.backbone[stream].parameters()) for stream in ("visible", "infrared")]
    assert all(torch.equal(stem.cpu(), imagenet["conv1.weight"]) for stem in stems)
    shapes = []
    trainer.network.register_forward_hook(lambda _, images, out: shapes.append((images[0].shape, out.embedding.shape)))
    log = dict(zip(trainer.model.objective, next(trainer.steps(faster_step(trainer, []))).tolist(), strict=False))
    assert shapes == [((batch // 2, 3, 288, 144), (batch, width))]
    assert log["identity"] == pytest.approx(np.log(395), abs=0.05) and np.isfinite(list(log.values())).all()
    assert all(tensor.isfinite().all() for tensor in trainer.model.state_dict().values())
    assert not any(torch.equal(stem.cpu(), imagenet["conv1.weight"]) for stem in stems)
