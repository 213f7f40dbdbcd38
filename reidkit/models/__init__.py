"""Networks. Each takes a batch of visible and a batch of infrared images, either of which may be empty.

It returns one `Features` record with the visible rows first.
"""

from reidkit.models.consensus import Consensus
from reidkit.models.nonlocal_block import NonLocal
from reidkit.models.nonlocal_net import NonLocalNet, SaliencyGates, gem
from reidkit.models.stripe_net import StripeNet

__all__ = ["Consensus", "NonLocal", "NonLocalNet", "SaliencyGates", "StripeNet", "gem"]
