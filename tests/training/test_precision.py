"""A step in 16 bits stays close to the papers' float32."""

import tarfile

import pytest
import torch

import reidkit as rk
from reidkit.workbench.hardware.device import PixelSource
from reidkit.workbench.pretrained import pretrained_weights

CPU = torch.device("cpu")
PAIRS = {"people_per_batch": 3, "images_per_person": 2}


def first_step(experiment, precision, pretrained=None):
    """The first batch's features and log, and the network's gradient."""
    pixels = PixelSource(rk.data.pixels(experiment.data.train, experiment.recipe.image_size), CPU)
    trainer = rk.training.Trainer(experiment, pixels, CPU, precision, pretrained)
    trainer.scaler = torch.GradScaler("cpu", init_scale=16, enabled=precision == torch.float16)
    embeddings = []
    trainer.network.register_forward_hook(lambda *arguments: embeddings.append(arguments[2].embedding.detach()))
    log = next(trainer.steps())[:-1]
    gradients = [weight.grad.flatten() for weight in trainer.network.backbone.parameters() if weight.grad is not None]
    return embeddings[0], log, torch.cat(gradients).double()


@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("method", rk.presets.__all__)
def test_reduced_precision_agrees_with_float32(method, precision, smoke_sysu):
    experiment = rk.presets.named(method)(smoke_sysu, "smoke").vary(**PAIRS)
    (_, exact_log, exact), (_, log, gradient) = (first_step(experiment, kind) for kind in (torch.float32, precision))
    torch.testing.assert_close(log, exact_log, rtol=0.03, atol=0.01)
    assert torch.cosine_similarity(gradient, exact, dim=0) > (0.85 if precision == torch.bfloat16 else 0.97)
    assert 0.9 < gradient.norm() / exact.norm() < 1.1


@pytest.fixture(scope="module")
def ward(reference_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ward")
    with tarfile.open(reference_data / "ward.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return rk.load_data("ward-ir", folder / "WARD")


@pytest.mark.slow
@pytest.mark.parametrize("method", ["lpgat", "cminfonet", "pmt"])  # the other presets have the same ResNet stem
def test_bfloat16_is_close_with_imagenet_weights_on_photographs(method, ward):
    experiment = rk.presets.named(method)(ward, "demo").vary(**PAIRS)
    imagenet = pretrained_weights("imagenet", experiment.settings["backbone"])
    exact_features, _, exact = first_step(experiment, torch.float32, imagenet)
    features, _, gradient = first_step(experiment, torch.bfloat16, imagenet)
    assert (features - exact_features).norm() < 0.05 * exact_features.norm()
    assert torch.cosine_similarity(gradient, exact, dim=0) > 0.94


@pytest.mark.parametrize("method", rk.presets.__all__)
def test_in_bfloat16_the_images_are_read_in_float32(method, smoke_sysu, trainer_of):
    experiment = rk.presets.named(method)(smoke_sysu, "smoke").vary(**PAIRS)
    trainer, types = trainer_of(experiment, torch.bfloat16), {}
    for layer in trainer.network.modules():
        if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
            layer.register_forward_hook(lambda layer, _, output: types.update({layer: output.dtype}))
    trainer.features(next(trainer.batches(0)))
    assert {kind for layer, kind in types.items() if getattr(layer, "in_channels", 0) == 3} == {torch.float32}
    assert torch.bfloat16 in types.values()
