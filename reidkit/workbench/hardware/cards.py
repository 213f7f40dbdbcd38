"""Whether torch can use this machine's NVIDIA GPU, and if not, the line that mends it."""

import os
import subprocess
from contextlib import suppress
from typing import NamedTuple

import torch

from reidkit.errors import ReidkitError

NEEDED_DRIVER = {"cu126": 525, "cu130": 580}


class Card(NamedTuple):
    name: str
    driver: str
    capability: str = ""  # an old driver does not tell


def listed_cards() -> list[Card]:
    """What the driver reports, whatever the build of torch. None if CUDA_VISIBLE_DEVICES hides them all."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"):
        for fields in ("name,driver_version,compute_cap", "name,driver_version"):
            with suppress(OSError, subprocess.SubprocessError):
                command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
                listing = subprocess.run(command, capture_output=True, text=True, check=True, timeout=20).stdout
                return [Card(*line.rsplit(", ", fields.count(","))) for line in listing.splitlines() if ", " in line]
    return []


def install_line(build: str) -> str:
    return f"`pip install --force-reinstall torch torchvision --index-url https://download.pytorch.org/whl/{build}`"


def missing_kernels(index: int) -> str | None:
    """Why this build cannot run on a card that it sees. Code for one capability also runs on its later minor ones."""
    if torch.version.hip or not (built := torch.cuda.get_arch_list()):
        return None
    major, minor = torch.cuda.get_device_capability(index)
    for kind, _, number in (name.rstrip("af").partition("_") for name in built):
        if int(number) <= 10 * major + minor and (kind == "compute" or int(number) // 10 == major):
            return None
    build = "cu126" if major < 10 else "cu130"
    return (
        f"torch {torch.__version__} has no code for the {torch.cuda.get_device_name(index)}, whose compute capability "
        f"is {major}.{minor}. Install the {build} build: {install_line(build)}."
    )


def gpu_fault(index: int | None = None) -> str | None:
    """Why a card that is here cannot be used, and what to do. None if it can, or if there is no card."""
    if torch.cuda.is_available():
        return missing_kernels(torch.cuda.current_device() if index is None else index)
    if not (cards := listed_cards()) and not torch.cuda.device_count():
        return None
    card = cards[0] if cards else Card("GPU", "unknown")
    driver, capability = (leading_number(text) for text in (card.driver, card.capability))
    modern = capability >= 10 or (capability >= 7.5 and driver >= NEEDED_DRIVER["cu130"])
    build = "cu130" if modern else "cu126"
    cause = f"is built for CUDA {torch.version.cuda}" if torch.version.cuda else "is built without CUDA"
    if torch.__version__.endswith(build) and driver >= NEEDED_DRIVER[build]:
        remedy = "They fit each other, so check CUDA_VISIBLE_DEVICES, or restart the machine if the driver is new."
    else:
        remedy = f"With driver {NEEDED_DRIVER[build]} or later, install the {build} build: {install_line(build)}."
    return f"torch {torch.__version__} {cause}, and cannot use the {card.name} here (driver {card.driver}). {remedy}"


def leading_number(version: str) -> float:
    """580.65 for "580.65.06", and 0 for "[N/A]"."""
    with suppress(ValueError):
        return float(".".join(version.split(".")[:2]))
    return 0


def require_gpu(index: int | None = None) -> None:
    if fault := gpu_fault(index):
        raise ReidkitError(f"A GPU was asked for, but {fault}")
    if not torch.cuda.is_available():
        raise ReidkitError(
            "A GPU was asked for, but none is visible here. Check that `nvidia-smi` lists one, and that "
            f"CUDA_VISIBLE_DEVICES does not hide it. If torch lacks CUDA: {install_line('cu126')}."
        )


def refuse_idle_gpu() -> None:
    """For work that takes a CPU weeks."""
    if fault := gpu_fault():
        raise ReidkitError(f"{fault} To train at paper scale on the CPU instead, set CUDA_VISIBLE_DEVICES=-1.")
