"""Package code that was rewritten with the same results counts as what it replaced, so its stored runs stay current.

Each entry of revisions.json has the code's digest `now`, and the digest that it `counts_as`. `make pin` writes them,
after checking the pinned results. Code that a user has edited is not in the table.

The digests of reidkit 0.2 also depended on the version of Python. Where they differed from Python 3.11's, an entry
has them too, under the names in `PYTHONS`.
"""

import json
from pathlib import Path

PYTHONS = ("3.12.0", "3.12.9", "3.13.0", "3.13.2")  # each stands for the versions up to the next in this list
TABLE = Path(__file__).with_suffix(".json")
ENTRIES = {digest: entry for entry in json.loads(TABLE.read_bytes()).values() for digest in entry.values()}


def counts_as(digest: str, python: str = "") -> str:
    """Returns what a digest counts as in keys, or with `python` what it was in reidkit 0.2 on that Python."""
    entry = ENTRIES.get(digest, {"counts_as": digest})
    return entry.get(python, entry["counts_as"])
