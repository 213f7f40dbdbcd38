"""The lessons' figures and made-up inputs. A function here only draws the numbers that a cell has computed."""

from .charts import bars, clouds, curves, flow, heat_maps, histograms, image_rows
from .cminfonet import descents, learnt_gates, pair_weights, pairs_and_scores, tiles
from .lpgat import anchor_bars, circles, stripe_matching, two_modalities
from .made_up import made_up_batch, silhouette, striped_people, toy_crops

__all__ = [
    "anchor_bars",
    "bars",
    "circles",
    "clouds",
    "curves",
    "descents",
    "flow",
    "heat_maps",
    "histograms",
    "image_rows",
    "learnt_gates",
    "made_up_batch",
    "pair_weights",
    "pairs_and_scores",
    "silhouette",
    "stripe_matching",
    "striped_people",
    "tiles",
    "toy_crops",
    "two_modalities",
]
