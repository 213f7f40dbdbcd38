"""Whether torch can use this machine's NVIDIA GPU, and if not, the command that fixes it."""

import os
import shutil
import subprocess
from contextlib import suppress
from typing import NamedTuple

import torch

from reidkit.errors import ReidkitError

NEEDED_DRIVER = {"cu126": 525, "cu130": 580}
NO_DEVICES = 6  # the exit status of nvidia-smi where the driver works and has no card, as on a login node


class Card(NamedTuple):
    name: str
    driver: str
    capability: str = ""  # an old driver does not tell


def listed_cards() -> list[Card]:
    """Returns the cards that the driver reports, whatever the build of torch. Raises if the driver is broken."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not shutil.which("nvidia-smi"):
        return []
    for fields in ("name,driver_version,compute_cap", "name,driver_version"):  # old drivers refuse the first
        command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
        try:
            listing = subprocess.run(command, capture_output=True, text=True, check=True, timeout=20).stdout
            return [Card(*line.rsplit(", ", fields.count(","))) for line in listing.splitlines() if ", " in line]
        except subprocess.CalledProcessError as error:
            if error.returncode == NO_DEVICES:
                return []
            said = f"{error.stdout} {error.stderr}"
        except (OSError, subprocess.TimeoutExpired) as error:
            said = str(error)
    raise ReidkitError(
        f"the NVIDIA driver does not work. nvidia-smi says: {' '.join(said.split()):.200} "
        "Restart the machine if the driver was just upgraded, or install the driver again."
    )


def install_line(build: str) -> str:
    """Returns the command that installs a build of torch."""
    return f"`pip install --force-reinstall torch torchvision --index-url https://download.pytorch.org/whl/{build}`"


def missing_kernels(index: int) -> str | None:
    """Says why this build cannot run on a card that it sees, or returns None if it can."""
    built = torch.cuda.get_arch_list()
    if torch.version.hip or not built:
        return None
    major, minor = torch.cuda.get_device_capability(index)
    for name in built:  # code for one capability also runs on its later minor ones
        kind, _, number = name.rstrip("af").partition("_")
        if int(number) <= 10 * major + minor and (kind == "compute" or int(number) // 10 == major):
            return None
    build = "cu126" if major < 10 else "cu130"
    return (
        f"torch {torch.__version__} has no code for the {torch.cuda.get_device_name(index)}, whose compute capability "
        f"is {major}.{minor}. Install the {build} build: {install_line(build)}."
    )


def gpu_fault(index: int | None = None) -> str | None:
    """Says why a card that is here cannot be used, and what to do. Returns None if it can, or if there is no card."""
    if torch.cuda.is_available():
        return missing_kernels(torch.cuda.current_device() if index is None else index)
    try:
        cards = listed_cards()
    except ReidkitError as error:
        return str(error)
    if not cards and not torch.cuda.device_count():
        return None
    card = cards[0] if cards else Card("GPU", "unknown")
    driver = leading_number(card.driver)
    capability = leading_number(card.capability)
    modern = capability >= 10 or (capability >= 7.5 and driver >= NEEDED_DRIVER["cu130"])
    build = "cu130" if modern else "cu126"
    cause = f"is built for CUDA {torch.version.cuda}" if torch.version.cuda else "is built without CUDA"
    if torch.__version__.endswith(build) and driver >= NEEDED_DRIVER[build]:
        remedy = "They fit each other, so check CUDA_VISIBLE_DEVICES, or restart the machine if the driver is new."
    else:
        remedy = f"With driver {NEEDED_DRIVER[build]} or later, install the {build} build: {install_line(build)}."
    return f"torch {torch.__version__} {cause}, and cannot use the {card.name} here (driver {card.driver}). {remedy}"


def leading_number(version: str) -> float:
    """Returns 580.65 for "580.65.06", and 0 for "[N/A]"."""
    with suppress(ValueError):
        return float(".".join(version.split(".")[:2]))
    return 0


def require_gpu(index: int | None = None) -> None:
    """Raises unless torch can use the GPU `index`, or the current one."""
    fault = gpu_fault(index)
    if fault:
        raise ReidkitError(f"A GPU was asked for, but {fault}")
    if not torch.cuda.is_available():
        raise ReidkitError(
            "A GPU was asked for, but none is visible here. Check that `nvidia-smi` lists one, and that "
            f"CUDA_VISIBLE_DEVICES does not hide it. If torch lacks CUDA: {install_line('cu126')}."
        )


def refuse_idle_gpu() -> None:
    """Raises if there is a GPU that torch cannot use. It guards work that would take a CPU days."""
    fault = gpu_fault()
    if fault:
        raise ReidkitError(f"This scale needs a GPU, but {fault} To train on the CPU, set CUDA_VISIBLE_DEVICES=-1.")
