"""A figure that follows its controls. ipywidgets' `interact` and `Output` swallow errors, so neither is used."""

from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from io import BytesIO
from typing import Any

import ipywidgets
from IPython.display import display
from matplotlib.figure import Figure

from reidkit.workbench.report.style import WRONG

WRAPPING = {"flex_flow": "row wrap"}
WIDE_LABEL = {"description_width": "initial"}

# A widget dies with its kernel, and JupyterLab then shows an error in its place. So a hidden copy of the picture is
# displayed after the widget. Where the widget is missing, this style hides the error and reveals the copy.
_STILL = """<style>
.jp-OutputArea-child:not(:has(.reidkit-live)):has(+ * .reidkit-still) {display: none}
.jp-OutputArea-child:not(:has(.reidkit-live)) + * .reidkit-still {display: block !important}
</style><div class="reidkit-still" hidden style="display: none">
<img src="data:image/png;base64,%s" alt="The widget's last picture"><p>Run the cells to use the controls.</p></div>"""


def png(figure: Figure) -> bytes:
    """Renders a figure quickly."""
    content = BytesIO()
    figure.savefig(content, format="png", dpi=90, pil_kwargs={"compress_level": 1})
    return content.getvalue()


class Live(ipywidgets.VBox):
    """A widget that shows a figure, and draws it again whenever one of its controls changes.

    A saved notebook keeps the last image, and shows it when it is opened without its kernel.

    Args:
        draw: A function of the controls' values, which returns a `Figure` made without pyplot. If it raises an error,
            the message replaces the image, and the error is raised again.
        **controls: ipywidgets controls, each named after an argument of `draw`.
    """

    children: Any
    following = False  # whether a change of a control draws the figure
    displayed = False

    def __init__(self, draw: Callable[..., Figure], **controls: ipywidgets.ValueWidget) -> None:
        """Draws the first picture, and starts to follow the controls."""
        self.draw = draw
        self.controls = controls
        self.picture = ipywidgets.Image(format="png", layout={"max_width": "100%", "align_self": "flex-start"})
        self.message = ipywidgets.HTML()
        super().__init__([ipywidgets.HBox(list(controls.values()), layout=WRAPPING), self.message, self.picture])
        self.add_class("reidkit-live")
        self.redraw()
        self.following = True
        for control in controls.values():
            control.observe(self._on_change, "value")

    def figure(self) -> Figure:
        """Returns the figure for the controls' present values, for example to save it."""
        return self.draw(**{name: control.value for name, control in self.controls.items()})

    def redraw(self) -> None:
        """Replaces the picture. After an error none is shown, since the old one would not match the controls."""
        picture = b""
        try:
            with self.reporting():
                picture = png(self.figure())
        finally:
            self.picture.value = picture
        self.message.value = ""
        if self.displayed:
            self._display_still(update=True)

    def close(self) -> None:
        """Closes the widget, which then ignores its controls. Another widget may still use them."""
        self.following = False
        super().close()

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Shows an error's message, which JupyterLab would put only in its log, and raises the error again."""
        try:
            yield
        except Exception as error:
            text = escape(f"{type(error).__name__}: {error}", quote=False)
            self.message.value = f'<pre style="white-space: pre-wrap; line-height: 1.4; color: {WRONG}">{text}</pre>'
            raise

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Lets several controls change without a drawing for each."""
        before = self.following
        self.following = False
        try:
            yield
        finally:
            self.following = before

    def _on_change(self, _change: object) -> None:
        """Draws again after a control has changed."""
        if self.following:
            self.redraw()

    def _ipython_display_(self, **_: object) -> None:
        """Displays the widget, with its picture for viewers that have no widgets, and then the hidden copy."""
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        bundle = {
            "application/vnd.jupyter.widget-view+json": view,
            "image/png": b64encode(self.picture.value).decode(),
            "text/plain": "Run this cell to use its controls.",
        }
        display(bundle, raw=True)
        self._display_still(update=False)
        self.displayed = True

    def _display_still(self, update: bool) -> None:
        """Displays the hidden copy of the picture, or brings it up to date."""
        still = {"text/html": _STILL % b64encode(self.picture.value).decode()}
        display(still, raw=True, metadata={"reidkit": "still"}, display_id=self.model_id, update=update)
