"""From images to scores: each set's protocols, the embedding of test images, and the scores of any features."""

from .protocols import Protocol, build_protocol, trials_of
from .scores import score, score_protocol

__all__ = ["Protocol", "build_protocol", "score", "score_protocol", "trials_of"]
