"""One digest for a function or class, with every helper and constant that it uses.

The code may be in a cell, a script or the package. Stored keys depend on this algorithm, so it is frozen.
"""

from .values import Fingerprint, fingerprint, held_values
