"""Data sets: finding, checking and decoding them. Nothing here needs torch."""

from reidkit.workbench.data.contents import digest, picture_digests
from reidkit.workbench.data.crops import as_pixels
from reidkit.workbench.data.dataset import Dataset
from reidkit.workbench.data.decoding import prepare, read_image
from reidkit.workbench.data.facts import GENERATED, NAMES, PROTOCOLS, SETS, how_to_obtain
from reidkit.workbench.data.images import Images
from reidkit.workbench.data.loading import check, is_own_set, load_data, location, outline
from reidkit.workbench.data.pixel_cache import pixels
from reidkit.workbench.data.readers import parse_paths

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
