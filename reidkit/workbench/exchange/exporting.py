"""A run as one file that needs no reidkit, compared with `rk.embed` before it is written, and its model card."""

import io
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import free_symbols

from reidkit.errors import ReidkitError, reason
from reidkit.training.randomness import CPU, stream
from reidkit.workbench.files import atomic, write_text
from reidkit.workbench.hardware.device import clean_state
from reidkit.workbench.runs.run import Run
from reidkit.workbench.runs.store import finished_run
from reidkit.workbench.scoring.embedding import Embedder

from .model_card import model_card

Model = Callable[[np.ndarray, np.ndarray], np.ndarray]
TRACED = "viiv"  # a batch, by its images' modalities
CHECKED = ("v", "i", "vv", "iii", "ivivv")
TOLERANCE = 1e-4  # of a feature's length
# `both_streams` and `strict`, in the order in which they are tried. Each tracer follows code that
# the other cannot.
ATTEMPTS = ((False, True), (True, True), (True, False))


class Exported(nn.Module):
    """An Embedder in a form that can be traced once, for every batch size and every mix of modalities.

    Each image goes through its own stream or, with `both_streams`, through both. That is twice the
    work, but no size then depends on the modalities.
    """

    def __init__(self, embedder: Embedder, both_streams: bool) -> None:
        super().__init__()
        self.embedder = embedder
        self.both_streams = both_streams

    def forward(self, images: Tensor, infrared: Tensor) -> Tensor:
        """Embeds uint8 images (N, H, W, 3) with bool `infrared` (N,) as (N, D)."""
        # A .pt2 file checks the shapes of its inputs, but not their types.
        torch.ops.aten._assert_tensor_metadata(images, dtype=torch.uint8)
        torch.ops.aten._assert_tensor_metadata(infrared, dtype=torch.bool)
        # An ONNX runtime checks the types, but not that there is a flag for each image. Stacking
        # them makes it.
        infrared = torch.stack([infrared, images[:, 0, 0, 0] > 0])[0]
        # A traced graph cannot have an empty stream, so two blank images go ahead of each.
        blanks = images.new_zeros(2, *images.shape[1:])
        if self.both_streams:
            stream = torch.cat([blanks, images])
            visible_rows, infrared_rows = self.embedder.of_streams(stream, stream).unflatten(0, (2, -1))[:, 2:]
            return torch.where(infrared[:, None], infrared_rows, visible_rows)
        streams = [torch.cat([blanks, images[members]]) for members in (~infrared, infrared)]
        rows = torch.where(infrared, streams[0].shape[0] + infrared.long().cumsum(0), (~infrared).long().cumsum(0))
        return self.embedder.of_streams(*streams).index_select(0, rows + 1)


def made_up_batch(modalities: str, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Returns images and their flags: blocks of colour under noise, which differ from their mirror images too."""
    random = stream(0, f"export {modalities}")
    height, width = size
    blocks = random.integers(208, size=(len(modalities), 6, 3, 3))
    images = blocks[:, np.arange(height) * 6 // height][:, :, np.arange(width) * 3 // width]
    noisy = np.ascontiguousarray(images + random.integers(48, size=images.shape), np.uint8)
    return noisy, np.array([letter == "i" for letter in modalities])


def on_arrays(module: Callable[..., Tensor]) -> Model:
    """Wraps a torch module so that it takes and returns NumPy arrays."""
    return lambda *arrays: module(*map(torch.from_numpy, arrays)).numpy()


def traced(module: nn.Module, size: tuple[int, int], strict: bool) -> ExportedProgram:
    """Traces the module for any batch size, and removes what ties the result to this machine."""
    example = tuple(map(torch.from_numpy, made_up_batch(TRACED, size)))
    count = {0: torch.export.Dim("N")}
    program = torch.export.export(module, example, dynamic_shapes=(count, count), strict=strict)
    sizes = free_symbols([node.meta["val"] for node in program.graph.nodes if isinstance(node.meta.get("val"), Tensor)])
    # Each unused constraint would draw a warning when the file is loaded.
    for unused in program.range_constraints.keys() - sizes:
        del program.range_constraints[unused]
    for graph in program.graph_module.modules():
        for node in graph.graph.nodes:
            node.meta.pop("stack_trace", None)  # it holds the author's paths and source
            if node.target is torch.ops.aten._assert_tensor_metadata.default:
                # With its device, this check would refuse every device but the CPU.
                node.update_kwarg("device", None)
    return program


def as_pt2(program: ExportedProgram) -> tuple[bytes, Model]:
    """Returns the content of a .pt2 file, and the model that it loads as."""
    file = io.BytesIO()
    torch.export.save(program, file)
    return file.getvalue(), on_arrays(torch.export.load(io.BytesIO(file.getvalue())).module())


def as_onnx(program: ExportedProgram) -> tuple[bytes, Model]:
    """Returns the content of an .onnx file, and the model that it loads as."""
    import onnxruntime

    names: dict[str, Any] = {"output_names": ["features"], "dynamic_shapes": ({0: "N"},) * 2}
    # Its optimiser takes the 1e-12 of AGW's pooling for a zero, and drops it. A runtime has an
    # optimiser of its own.
    converted = torch.onnx.export(program, **names, optimize=False, verbose=False)
    assert converted is not None
    content = converted.model_proto.SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    return content, lambda images, infrared: session.run(None, {"images": images, "infrared": infrared})[0]


FORMATS = {".pt2": as_pt2, ".onnx": as_onnx}


@contextmanager
def quietly() -> Iterator[None]:
    """Silences the exporters, which warn of their own workings and print the whole graph when a trace fails."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)


def largest_difference(model: Model, batches: list[tuple[np.ndarray, np.ndarray]], expected: np.ndarray) -> float:
    """Returns the model's largest error as a share of a feature's length, and refuses one over the tolerance."""
    found = np.concatenate([model(*batch) for batch in batches])
    difference = float(np.max(np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)))
    if not difference <= TOLERANCE:
        raise ReidkitError(f"Its features differ from rk.embed's by {difference:.2g} of their length.")
    return difference


def export(run: Run | str, path: str | Path) -> Path:
    """Writes `run.network()` to one file that needs no reidkit, after comparing its features with `rk.embed`'s.

    Args:
        run: A finished run, or its key.
        path: The file to write, which ends in .pt2 (torch 2.10 or later) or .onnx. The model card
            goes to `path`.md.

    Returns:
        The path of the file.

    Example:
        data = rk.load_data("sysu", scale="smoke")
        run = rk.train({"AGW": rk.presets.agw(data, "smoke")})["AGW"][0]
        rk.export(run, "model.pt2")
    """
    run = finished_run(run)
    path = Path(path).expanduser()
    convert = FORMATS.get(path.suffix)
    if convert is None or path.is_dir():
        raise ReidkitError(f"Expected the name of a file that ends in .pt2 or .onnx. Found {str(path)!r}.")
    if convert is as_onnx and not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise ReidkitError("ONNX needs three more packages: `pip install onnx onnxscript onnxruntime`. Or write .pt2.")
    # Under no_grad, a change of that mode would be traced too.
    embedder = run.network().requires_grad_(False)
    batches = [made_up_batch(modalities, run.image_size) for modalities in CHECKED]
    with clean_state(CPU, convolutions="tf32"):  # torch.export fails under the other setting
        alone: list[np.ndarray] = []
        for images, infrared in batches:
            alone += map(on_arrays(embedder), images[:, None], infrared[:, None])
        expected = np.concatenate(alone)
        embedder._apply(Tensor.contiguous)  # a .pt2 file expects weights in this layout
        for both_streams, strict in ATTEMPTS:
            try:
                with quietly():
                    content, model = convert(traced(Exported(embedder, both_streams), run.image_size, strict))
                    difference = largest_difference(model, batches, expected)
                break
            except Exception as error:  # the exporters raise errors of many kinds
                failure = error
        else:
            raise ReidkitError(
                f"Run {run.key} cannot be exported, and nothing was written. {reason(failure).splitlines()[0]:.300} In "
                "eval mode a network must treat each image alone, in torch's operations, with no branch on its values."
            ) from failure
    card = model_card(run, path, expected.shape[1], difference, both_streams)
    with atomic(path) as scratch:
        scratch.write_bytes(content)
        write_text(Path(f"{path}.md"), card)
    return path
