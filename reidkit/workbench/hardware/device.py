"""The hardware: which device, which precision, and where the training images live."""

import ctypes
import gc
import platform
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reidkit.errors import ReidkitError
from reidkit.training.randomness import keep_random_state

from .cards import missing_kernels

RESIDENT_SHARE = 0.4  # of free GPU memory. SYSU-MM01's 4.3 GB stay on a 12 GB card and leave room for the step.


def default_device() -> torch.device:
    """Returns the current GPU if torch can run on it, and otherwise the CPU."""
    if torch.cuda.is_available():
        fault = missing_kernels(torch.cuda.current_device())
        if not fault:
            return torch.device("cuda", torch.cuda.current_device())
        warnings.warn(f"Using the CPU, since {fault}", stacklevel=1)
    return torch.device("cpu")


def release_gpu(device: torch.device) -> None:
    """Hands the memory of finished work back to the driver, for other processes."""
    if device.type == "cuda":
        gc.collect()
        with suppress(RuntimeError):  # see `cuda_has_failed`
            torch.cuda.empty_cache()


def cuda_has_failed(device: torch.device) -> bool:
    """Returns true after an error on the GPU, such as an index out of range. Every later CUDA call fails too."""
    try:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
    except RuntimeError:
        return True
    return False


def choose_precision(setting: str, device: torch.device) -> torch.dtype:
    """Returns the type to train in. "auto" is 16 bits wherever the hardware has fast instructions for them."""
    if setting != "auto":
        return getattr(torch, setting)
    if device.type == "cuda":  # float16 is ten times closer to float32 than bfloat16 is
        generation, _ = torch.cuda.get_device_capability(device)
        return torch.float16 if generation >= 7 else torch.float32
    native = torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def hardware(device: torch.device) -> str:
    """Returns the name of the GPU, or that of the CPU with its number of threads."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    name = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        name = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0].strip()
    return f"{name} CPU, {torch.get_num_threads()} threads"


def keep_freed_memory() -> None:
    """Stops glibc from handing freed tensors back to the system, since the next step would pay to get them again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(-1, 2**30)  # M_TRIM_THRESHOLD
        libc.mallopt(-3, 2**25)  # M_MMAP_THRESHOLD


@contextmanager
def flag(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Sets one of torch's flags inside the block. A precision of "none" already means "ieee", and is left alone."""
    before = getattr(owner, name)
    differs = before != value and (before, value) != ("none", "ieee")
    try:
        if differs:
            setattr(owner, name, value)
        yield
    finally:
        if differs:
            setattr(owner, name, before)


@contextmanager
def clean_state(device: torch.device, convolutions: str = "ieee") -> Iterator[None]:
    """Ignores the caller's autocast, gradient mode, defaults and float32 shortcuts, and keeps their random state.

    `convolutions` is how a GPU does them in float32: exactly, or in "tf32", whose rounding changes ranks.
    """
    backends: Any = torch.backends
    with ExitStack() as stack:
        stack.enter_context(keep_random_state(device))
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        for context in (torch.inference_mode(False), torch.enable_grad()):
            stack.enter_context(context)
        for kind in {"cpu", device.type}:
            stack.enter_context(torch.autocast(kind, enabled=False))
        for operation in (backends.cuda.matmul, backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn):
            stack.enter_context(flag(operation, "fp32_precision", "ieee"))
        for operation in (backends.cudnn.conv, backends.cudnn.rnn):
            stack.enter_context(flag(operation, "fp32_precision", convolutions))
        # Repeatable convolutions cost nothing. torch's stricter switch would refuse some of users' operations.
        stack.enter_context(flag(backends.cudnn, "benchmark", False))
        stack.enter_context(flag(backends.cudnn, "deterministic", True))
        yield


@contextmanager
def training_on(device: torch.device) -> Iterator[None]:
    """Gives training a clean state, and explains a GPU that runs out of memory."""
    if device.type == "cpu":
        keep_freed_memory()
    try:
        with clean_state(device, convolutions="tf32"):
            yield
    except torch.OutOfMemoryError as error:
        raise ReidkitError(
            f"{hardware(device)} ran out of memory. The batch is part of the recipe, so it was not made smaller. "
            "Close other programs on the GPU, use a larger one, or choose to vary image_size or images_per_person."
        ) from error


class PixelSource:
    """Training images as uint8 (N, H, W, 3): on the GPU if they fit, else copied by batch through pinned memory."""

    def __init__(self, pixels: np.ndarray, device: torch.device) -> None:
        self.pixels = pixels
        self.device = device
        self.resident = None
        if device.type == "cuda":
            torch.cuda.empty_cache()
            if pixels.nbytes < RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0]:
                self.resident = torch.empty(pixels.shape, dtype=torch.uint8, device=device)
                for start in range(0, len(pixels), 1024):
                    self.resident[start : start + 1024] = torch.tensor(pixels[start : start + 1024])

    def __call__(self, batches: np.ndarray) -> Iterator[Tensor]:
        """Yields the images of each row of `batches` (steps, N), on the device."""
        if self.resident is not None:
            yield from (self.resident[rows] for rows in torch.from_numpy(batches).to(self.device))
            return
        for rows in batches:
            images = torch.from_numpy(np.asarray(self.pixels[rows]))
            yield images.pin_memory().to(self.device, non_blocking=True) if self.device.type == "cuda" else images


def noise_images(size: tuple[int, int], device: torch.device) -> Callable[[np.ndarray], Iterator[Tensor]]:
    """Returns a substitute for a `PixelSource`, for work where only the shapes matter."""
    generator = torch.Generator().manual_seed(0)

    def pixels(batches: np.ndarray) -> Iterator[Tensor]:
        for rows in batches:
            yield torch.randint(256, (len(rows), *size, 3), generator=generator).byte().to(device)

    return pixels
