"""A figure that follows its controls. `interact` and `Output` swallow errors, so neither is used."""

from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from io import BytesIO

import ipywidgets
from matplotlib.figure import Figure

from reidkit.workbench.report.style import WRONG


def png(figure: Figure) -> bytes:
    content = BytesIO()
    figure.savefig(content, format="png", dpi=90, pil_kwargs={"compress_level": 1})
    return content.getvalue()


class Illustrated(ipywidgets.VBox):
    """A widget that is displayed together with a still of its `picture`, for readers who have no kernel."""

    picture: ipywidgets.Image
    _ipython_display_ = None  # ipywidgets 7 displays itself by this method, which would leave the still out

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        return {
            "application/vnd.jupyter.widget-view+json": view,
            "image/png": b64encode(self.picture.value).decode(),
            "text/plain": "Run this cell to use its controls.",
        }


class Live(Illustrated):
    """Shows `draw(**values of the controls)`, and draws it again whenever a control changes.

    `draw` is a plain function that returns a `Figure` made without pyplot. If it raises, the stale picture is replaced
    by the message and the error goes on to the caller.
    """

    def __init__(self, draw: Callable[..., Figure], **controls: ipywidgets.ValueWidget) -> None:
        self.draw, self.controls, self.following = draw, controls, True
        self.picture = ipywidgets.Image(format="png", layout={"max_width": "100%", "align_self": "flex-start"})
        self.message = ipywidgets.HTML()
        super().__init__(
            [ipywidgets.HBox(list(controls.values()), layout={"flex_flow": "row wrap"}), self.message, self.picture]
        )
        self.redraw()
        for control in controls.values():
            control.observe(lambda _: self.redraw() if self.following else None, "value")

    def figure(self) -> Figure:
        """The figure for the controls' present values, to save or to show beside the widget."""
        return self.draw(**{name: control.value for name, control in self.controls.items()})

    def redraw(self, _change: object = None) -> None:
        with self.reporting():
            try:
                picture = png(self.figure())
            except Exception:
                self.picture.value = b""
                raise
        self.picture.value, self.message.value = picture, ""

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Shows an error's message, which JupyterLab would put only in its log, and raises it again."""
        try:
            yield
        except Exception as error:
            text = escape(f"{type(error).__name__}: {error}", quote=False)
            self.message.value = f'<pre style="white-space: pre-wrap; line-height: 1.4; color: {WRONG}">{text}</pre>'
            raise

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Lets several controls change without a drawing for each."""
        self.following = False
        try:
            yield
        finally:
            self.following = True
