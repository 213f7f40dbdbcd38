"""The hardware: which device, which precision, and where the training images live."""

import ctypes
import gc
import platform
import random
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reidkit.errors import ReidkitError
from reidkit.workbench.hardware.cards import missing_kernels

RESIDENT_SHARE = 0.4  # of free GPU memory. SYSU-MM01's 4.3 GB stay on a 12 GB card and leave room for the step.


def default_device() -> torch.device:
    """The current GPU, if torch can run on it."""
    if torch.cuda.is_available():
        if not (fault := missing_kernels(torch.cuda.current_device())):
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
    """After an error on the device, such as an index out of range, every CUDA call of this process fails."""
    try:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
    except RuntimeError:
        return True
    return False


def choose_precision(setting: str, device: torch.device) -> torch.dtype:
    """For "auto", reduced precision only where the hardware has instructions for it: emulation is slower."""
    if setting != "auto":
        return getattr(torch, setting)
    if device.type == "cuda":
        generation = torch.cuda.get_device_capability(device)[0]
        return torch.bfloat16 if generation >= 8 else torch.float16 if generation == 7 else torch.float32
    native = torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    listing = Path("/proc/cpuinfo")
    names = (
        [line.partition(":")[2].strip() for line in listing.read_text().splitlines() if line.startswith("model name")]
        if listing.exists()
        else []
    )
    return f"{names[0] if names else platform.processor() or platform.machine()} CPU, {torch.get_num_threads()} threads"


def keep_freed_memory() -> None:
    """glibc hands freed tensors back to the system after each step, and the next step pays to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        libc, trim_threshold, mmap_threshold = ctypes.CDLL(None), -1, -3
        libc.mallopt(trim_threshold, 2**30)
        libc.mallopt(mmap_threshold, 2**25)


@contextmanager
def flag(owner: Any, name: str, value: Any) -> Iterator[None]:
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
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.enter_context(torch.random.fork_rng([device] if device.type == "cuda" else []))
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
        yield


@contextmanager
def training_on(device: torch.device) -> Iterator[None]:
    """A clean state, with tuned convolutions and an explanation for a full GPU."""
    if device.type == "cpu":
        keep_freed_memory()
    try:
        with clean_state(device, convolutions="tf32"), flag(torch.backends.cudnn, "benchmark", True):
            yield
    except torch.OutOfMemoryError as error:
        raise ReidkitError(
            f"{hardware(device)} ran out of memory. The batch is part of the recipe, so it was not made smaller. "
            "Close other programs on the GPU, use a larger one, or choose to vary image_size or images_per_person."
        ) from error


class PixelSource:
    """Training images as uint8 (N, H, W, 3): on the GPU if they fit, else copied by batch through pinned memory."""

    def __init__(self, pixels: np.ndarray, device: torch.device) -> None:
        self.pixels, self.device, self.resident = pixels, device, None
        if device.type == "cuda":
            torch.cuda.empty_cache()
            if pixels.nbytes < RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0]:
                self.resident = torch.empty(pixels.shape, dtype=torch.uint8, device=device)
                for start in range(0, len(pixels), 1024):
                    self.resident[start : start + 1024] = torch.tensor(pixels[start : start + 1024])

    def __call__(self, batches: np.ndarray) -> Iterator[Tensor]:
        """The images of each row of `batches` (steps, N), on the device."""
        if self.resident is not None:
            yield from (self.resident[rows] for rows in torch.from_numpy(batches).to(self.device))
            return
        for rows in batches:
            images = torch.from_numpy(np.asarray(self.pixels[rows]))
            yield images.pin_memory().to(self.device, non_blocking=True) if self.device.type == "cuda" else images


def noise_images(size: tuple[int, int], device: torch.device) -> Callable[[np.ndarray], Iterator[Tensor]]:
    """Stands in for a `PixelSource` where only shapes matter."""
    generator = torch.Generator().manual_seed(0)
    return lambda batches: (
        torch.randint(256, (len(rows), *size, 3), generator=generator).byte().to(device) for rows in batches
    )
