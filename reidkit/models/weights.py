"""Initial backbone weights: torchvision's original (V1) ImageNet weights, which both papers use, or a local file."""

import hashlib
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load
from torch import Tensor

from reidkit.errors import ReidkitError
from reidkit.files import file_digest

IMAGENET_SHA256 = {  # of model.safetensors in timm/<backbone>.tv_in1k on Hugging Face
    "resnet18": "694f673df6520a3158624e8a89af086f59923ee4cd7436fe5bc3bc71d295ad81",
    "resnet50": "5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888",
}


def weights_file(weights: str) -> Path:
    if not (path := Path(weights).expanduser()).is_file():
        raise ReidkitError(f"There is no weights file at {path}. Give a .safetensors file, 'imagenet' or 'random'.")
    return path


def weights_digest(weights: str, backbone: str) -> str:
    """What stands for `weights` ("imagenet", "random" or a path) in a run key. Nothing is downloaded."""
    if weights == "random":
        return weights
    if weights != "imagenet":
        return file_digest(weights_file(weights))
    if backbone not in IMAGENET_SHA256:
        raise ReidkitError(f"There are no ImageNet weights for {backbone!r}. Use weights='random' or name a file.")
    return IMAGENET_SHA256[backbone]


def imagenet_file(backbone: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository, name = f"timm/{backbone}.tv_in1k", "model.safetensors"
    cached = try_to_load_from_cache(repository, name)  # spares compute nodes without a network the wait
    try:
        path = Path(cached if isinstance(cached, str) else hf_hub_download(repository, name))
    except OSError as error:
        raise ReidkitError(
            f"Could not download {name} from huggingface.co/{repository}. Fetch it on another machine, and name it "
            "with `vary(weights=PATH)`, or copy that machine's Hugging Face cache."
        ) from error
    if file_digest(path) != weights_digest("imagenet", backbone):
        raise ReidkitError(f"{path} is not the published file: its checksum differs. Delete it and run again.")
    return path


def read_safetensors(path: Path, sha256: str | None = None) -> dict[str, Tensor]:
    """The tensors of the very bytes that have this checksum, if one is given."""
    try:
        content = path.read_bytes()
        if sha256 not in (None, hashlib.sha256(content).hexdigest()):
            raise ReidkitError(f"{path} has been changed or damaged: it is not the file that this run expects.")
        return load(content)
    except (SafetensorError, OSError) as error:
        raise ReidkitError(f"{path} is missing, damaged or not a safetensors file: {error}") from error


def pretrained_weights(weights: str, backbone: str, sha256: str | None = None) -> dict[str, Tensor] | None:
    if weights == "random":
        return None
    return read_safetensors(imagenet_file(backbone) if weights == "imagenet" else weights_file(weights), sha256)
