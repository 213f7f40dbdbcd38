"""Each method's settings, one file each. A setting is marked "paper", or "our reading" where the paper is silent."""

from reidkit.presets.agw import agw
from reidkit.presets.cminfonet import cminfonet
from reidkit.presets.lpgat import lpgat

__all__ = ["agw", "cminfonet", "lpgat"]
