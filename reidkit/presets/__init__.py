"""Each method's settings. A setting is marked "paper", or "our interpretation" where the paper is silent."""

from collections.abc import Callable

from reidkit.errors import unknown
from reidkit.experiment import Experiment
from reidkit.presets.agw import agw
from reidkit.presets.caj import caj
from reidkit.presets.cminfonet import cminfonet
from reidkit.presets.deen import deen
from reidkit.presets.dns import dns
from reidkit.presets.lpgat import lpgat
from reidkit.presets.pmt import pmt

__all__ = ["agw", "caj", "cminfonet", "deen", "dns", "lpgat", "pmt"]


def named(method: str) -> Callable[..., Experiment]:
    """Returns a preset by its name.

    Args:
        method: "lpgat", "cminfonet", "agw", "caj", "deen", "dns" or "pmt".
    """
    if method not in __all__:
        raise unknown("preset", method, __all__)
    return globals()[method]
