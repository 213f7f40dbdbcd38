"""Initial backbone weights: a local file, or ImageNet's.

The ResNets' are torchvision's original (V1) ones.
"""

import hashlib
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load
from torch import Tensor

from reidkit.errors import ReidkitError, reason

from .files import file_digest

FILE = "model.safetensors"
IMAGENET = {  # the Hugging Face repository, and the SHA-256 of its FILE
    "resnet18": ("timm/resnet18.tv_in1k", "694f673df6520a3158624e8a89af086f59923ee4cd7436fe5bc3bc71d295ad81"),
    "resnet50": ("timm/resnet50.tv_in1k", "5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888"),
    "vit_base": ("google/vit-base-patch16-224", "1cea07110a4a47edc51420b2dda6f3b8b58e7256e8f44b4ea6aa9696162ccb5d"),
    "vit_tiny": (
        "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k",
        "fecf81b492bd13ee7a5297cb74d1d417aac8bf7e1b7d96aed89c4691984587ed",
    ),
}


def weights_file(weights: str) -> Path:
    """Returns the path of the user's own weights file, if it exists."""
    path = Path(weights).expanduser()
    if not path.is_file():
        raise ReidkitError(f"There is no weights file at {path}. Give a .safetensors file, 'imagenet' or 'random'.")
    return path


def weights_digest(weights: str, backbone: str) -> str:
    """Returns what stands for `weights` ("imagenet", "random" or a path) in a run key.

    Nothing is downloaded.
    """
    if weights == "random":
        return weights
    if weights != "imagenet":
        return file_digest(weights_file(weights))
    if backbone not in IMAGENET:
        raise ReidkitError(f"There are no ImageNet weights for {backbone!r}. Use weights='random' or name a file.")
    return IMAGENET[backbone][1]


def imagenet_file(backbone: str) -> Path:
    """Returns the checked ImageNet weights of a backbone, and downloads them first unless they are in the cache."""
    import huggingface_hub as hub

    repository, sha256 = IMAGENET[backbone]
    # Spares compute nodes without a network the wait.
    found = hub.try_to_load_from_cache(repository, FILE)
    try:
        if not isinstance(found, str):
            # This asks once, for ten seconds. The download alone would wait six minutes for a host
            # that is silent.
            hub.get_hf_file_metadata(hub.hf_hub_url(repository, FILE))
            found = hub.hf_hub_download(repository, FILE)
    except Exception as error:  # each of the hub's ways to download has errors of its own
        raise ReidkitError(
            f"Could not download the ImageNet weights ({' '.join(reason(error).split()):.200}). If Hugging Face cannot "
            "be reached from here, set the environment variable HF_ENDPOINT to a mirror. Or run "
            f"`hf download {repository} {FILE}` where there is a network, and pass the file with vary(weights=PATH)."
        ) from error
    path = Path(found)
    if file_digest(path) != sha256:
        raise ReidkitError(
            f"{path.resolve()} is not the published file: its checksum differs. Delete it and run again."
        )
    return path


def read_safetensors(path: Path, sha256: str | None = None) -> dict[str, Tensor]:
    """Reads the tensors in a file. If a checksum is given, the bytes that are read must have it."""
    try:
        content = path.read_bytes()
        if sha256 not in (None, hashlib.sha256(content).hexdigest()):
            raise ReidkitError(f"{path} has been changed or damaged: it is not the file that this run expects.")
        return load(content)
    except (SafetensorError, OSError) as error:
        raise ReidkitError(f"{path} is missing, damaged or not a safetensors file: {error}") from error


def pretrained_weights(weights: str, backbone: str, sha256: str | None = None) -> dict[str, Tensor] | None:
    """Returns the tensors for `weights` ("imagenet" or a path), or None for "random"."""
    if weights == "random":
        return None
    return read_safetensors(imagenet_file(backbone) if weights == "imagenet" else weights_file(weights), sha256)
