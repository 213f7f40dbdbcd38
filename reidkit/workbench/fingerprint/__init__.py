"""One digest for a piece of code with the helpers and constants that it uses, in a cell, a script or the package."""

from reidkit.workbench.fingerprint.values import Fingerprint, fingerprint, held_values

__all__ = ["Fingerprint", "fingerprint", "held_values"]
