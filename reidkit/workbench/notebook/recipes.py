"""What an experiment trains, as one line of a table."""

from reidkit.experiment import Experiment


def recipe_of(label: str, experiment: Experiment) -> dict[str, object]:
    """Returns the main settings of one experiment. The batch size counts the images of both modalities."""
    recipe = experiment.recipe
    weights = []
    for name, term in experiment.active_losses.items():
        weight = f"{term.weight:g}" if isinstance(term.weight, int | float) else "scheduled"
        weights.append(f"{name} {weight}")
    return {
        "row": label,
        "network": f"{experiment.network.name} {experiment.settings.get('backbone', '')}",
        "image size": "{}×{}".format(*recipe.image_size),
        "batch size": (recipe.visible_views + 1) * recipe.people_per_batch * recipe.images_per_person,
        "epochs": recipe.epochs,
        "steps per epoch": recipe.steps_per_epoch or "one pass",
        "learning rate": f"{recipe.rate:g} (backbone {recipe.rate * recipe.backbone_rate:g})",
        "loss weights": ", ".join(weights),
        "changes": experiment.switches,
    }
