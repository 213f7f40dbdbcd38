"""Package code that was rewritten with the same numbers counts as what it replaced, so its stored runs stay current.

`make pin` writes revisions.json, after checking the pinned results. Code that a user has edited is not in it.
"""

import json
from pathlib import Path

TABLE = Path(__file__).with_suffix(".json")
EARLIER = {entry["now"]: entry["counts_as"] for entry in json.loads(TABLE.read_text(encoding="utf-8")).values()}


def counts_as(digest: str) -> str:
    return EARLIER.get(digest, digest)
