"""What CMInfoNet's section notebooks look at in real images and trained networks."""

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from reidkit.data import Images, pixels
from reidkit.errors import ReidkitError
from reidkit.presets.agw import AGW_RECIPE
from reidkit.report.style import Picture
from reidkit.runs import Run
from reidkit.runs.embedding import forward_batches, gathered
from reidkit.training.sampling import draw_batches, image_pools


def paired_rows(images: Images, people: int, each: int) -> np.ndarray:
    """(2, N) rows laid out as a training batch: visible, then infrared, and one person in each column."""
    recipe = AGW_RECIPE.changed({"people_per_batch": 2, "images_per_person": each, "with_replacement": False})
    pools = image_pools(np.unique(images.person, return_inverse=True)[1], images.infrared, recipe)
    recipe = recipe.changed({"people_per_batch": min(people, len(pools))})
    return draw_batches(pools, recipe, 1, np.random.default_rng(0)).reshape(2, -1)


def last_maps(network: nn.Module, crops: np.ndarray, infrared: np.ndarray) -> Tensor:
    """O₄, (N, C, H, W), of uint8 crops (N, H, W, 3)."""
    maps = ((rows, features.need("last")) for rows, features in forward_batches(network, crops, infrared))
    return torch.from_numpy(gathered(maps, len(crops)))


def learnt_gates(run: Run, images: Images) -> Figure:
    """Each modality's four gates, beside two of its crops and the mean of many. Each stage has its own colour scale."""
    weights = run.weights()
    if "network.gates.logits.0" not in weights:
        raise ReidkitError(f"Run {run.key} has no saliency gates. Choose a run that was trained with saliency on.")
    figure = Picture(figsize=(9, 5.2), layout="constrained")
    axs = figure.subplots(2, 7)
    crops = pixels(images, run.image_size)[paired_rows(images, 100, 2)]
    for row, name, own in zip(axs, ("visible", "infrared"), crops, strict=True):
        for ax, crop in zip(row, (own[0], own[-1], own.mean(0).astype(np.uint8)), strict=False):
            ax.imshow(crop)
        row[0].set_ylabel(name, fontsize=11)
    titles = ["one person", "another", f"mean of\n{crops.shape[1]} crops"]
    for stage, column in enumerate(axs.T[3:]):
        gates = weights[f"network.gates.logits.{stage}"].sigmoid()
        reach = max((gates - 0.5).abs().max().item(), 0.001)
        for ax, gate in zip(column, gates.numpy(), strict=True):
            image = ax.imshow(gate, cmap="PuOr_r", vmin=0.5 - reach, vmax=0.5 + reach, extent=(0, 1, 0, 2))
        scale = column[1].inset_axes((0.15, -0.08, 0.7, 0.04))
        figure.colorbar(image, scale, orientation="horizontal", ticks=[0.5 - reach, 0.5 + reach], format="%.3f")
        scale.tick_params(labelsize=8)
        titles.append(f"gate {stage + 1}\n{gates.shape[1]}×{gates.shape[2]}")
    for ax, title in zip(axs[0], titles, strict=True):
        ax.set_title(title, fontsize=10)
    for ax in axs.flat:
        ax.set(xticks=[], yticks=[])
        ax.spines[:].set_visible(False)
    return figure
