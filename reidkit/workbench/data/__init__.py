"""Data sets: finding, checking and decoding them. Nothing here needs torch."""

from .contents import digest, picture_digests
from .crops import as_pixels
from .dataset import Dataset
from .decoding import prepare, read_image
from .facts import GENERATED, NAMES, PROTOCOLS, SETS, how_to_obtain
from .images import Images
from .loading import check, is_own_set, load_data, location, outline
from .pixel_cache import pixels
from .readers import parse_paths

__all__ = [
    "GENERATED",
    "NAMES",
    "PROTOCOLS",
    "SETS",
    "Dataset",
    "Images",
    "as_pixels",
    "check",
    "digest",
    "how_to_obtain",
    "is_own_set",
    "load_data",
    "location",
    "outline",
    "parse_paths",
    "picture_digests",
    "pixels",
    "prepare",
    "read_image",
]
