"""Data sets: finding, checking and decoding them, and their test protocols. NumPy only."""

from reidkit.data.catalogue import SETS, how_to_obtain
from reidkit.data.contents import digest
from reidkit.data.dataset import Dataset
from reidkit.data.decoding import prepare, read_image
from reidkit.data.generator import generated_root, write_tree
from reidkit.data.images import Images
from reidkit.data.loading import NAMES, check, load_data, location, outline
from reidkit.data.naming import is_image, parse_paths
from reidkit.data.pixel_cache import pixels
from reidkit.data.protocols import PROTOCOLS, Protocol, build_protocol
from reidkit.data.report import Report

__all__ = [
    "NAMES",
    "PROTOCOLS",
    "SETS",
    "Dataset",
    "Images",
    "Protocol",
    "Report",
    "build_protocol",
    "check",
    "digest",
    "generated_root",
    "how_to_obtain",
    "is_image",
    "load_data",
    "location",
    "outline",
    "parse_paths",
    "pixels",
    "prepare",
    "read_image",
    "write_tree",
]
