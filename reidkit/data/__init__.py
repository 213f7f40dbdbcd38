"""Data sets: finding, checking and decoding them. NumPy only."""

from reidkit.data.contents import digest, picture_digests
from reidkit.data.dataset import PROTOCOLS, Dataset
from reidkit.data.decoding import prepare, read_image
from reidkit.data.facts import SETS, how_to_obtain
from reidkit.data.findings import Report
from reidkit.data.images import Images
from reidkit.data.loading import NAMES, check, load_data, location, outline
from reidkit.data.naming import is_image, parse_paths
from reidkit.data.pixel_cache import pixels

__all__ = [
    "NAMES",
    "PROTOCOLS",
    "SETS",
    "Dataset",
    "Images",
    "Report",
    "check",
    "digest",
    "how_to_obtain",
    "is_image",
    "load_data",
    "location",
    "outline",
    "parse_paths",
    "picture_digests",
    "pixels",
    "prepare",
    "read_image",
]
