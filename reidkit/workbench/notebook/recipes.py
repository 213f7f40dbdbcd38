"""What a notebook's rows train, as a small table."""

import pandas as pd

from reidkit.experiment import Experiment
from reidkit.experiment.rows import Rows, labelled


def recipe_of(experiment: Experiment) -> dict[str, object]:
    """Returns the main settings of one experiment. The batch size counts the images of both modalities."""
    recipe = experiment.recipe
    weights = []
    for name, term in experiment.active_losses.items():
        weights.append(f"{name} {term.weight:g}" if isinstance(term.weight, int | float) else f"{name} (scheduled)")
    return {
        "network": f"{experiment.network.name} {experiment.settings.get('backbone', '')}",
        "image size": "{}×{}".format(*recipe.image_size),
        "batch size": (recipe.visible_views + 1) * recipe.people_per_batch * recipe.images_per_person,
        "epochs": f"{recipe.epochs}, each of {recipe.steps_per_epoch or 'a full pass of'} batches",
        "learning rate": f"{recipe.rate:g} (backbone {recipe.rate * recipe.backbone_rate:g})",
        "loss weights": ", ".join(weights),
    }


def recipes(rows: Rows) -> pd.DataFrame:
    """Returns a line for each value of each setting, with the rows that have it."""
    lines = [{"rows": label, **recipe_of(one)} for label, row in labelled(rows).items() for one in row]
    frame = pd.DataFrame(lines).astype(str)
    values = frame.melt("rows", var_name="setting").drop_duplicates()
    users = values.groupby(["setting", "value"], sort=False)["rows"].agg("; ".join)
    return users.replace("; ".join(frame["rows"].unique()), "all").to_frame()
