"""One digest for a piece of code with the helpers and constants that it uses, in a cell, a script or the package."""

from reidkit.runs.fingerprint.values import Fingerprint, digest_of, fingerprint

__all__ = ["Fingerprint", "digest_of", "fingerprint"]
