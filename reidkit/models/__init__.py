"""Networks. Each takes a batch of visible and a batch of infrared images, either of which may be empty.

It returns one `Features` record with the visible rows first.
"""

from reidkit.models.consensus import Consensus
from reidkit.models.expansion_net import Expand, ExpansionNet, Fuse
from reidkit.models.gated_net import GatedNet, StripGate
from reidkit.models.nonlocal_block import NonLocal
from reidkit.models.nonlocal_net import NonLocalNet, SaliencyGates, gem
from reidkit.models.stripe_net import StripeNet
from reidkit.models.transformer_net import TransformerNet

__all__ = [
    "Consensus",
    "Expand",
    "ExpansionNet",
    "Fuse",
    "GatedNet",
    "NonLocal",
    "NonLocalNet",
    "SaliencyGates",
    "StripGate",
    "StripeNet",
    "TransformerNet",
    "gem",
]
