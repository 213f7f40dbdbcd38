"""What every notebook does first: check its parameters, and learn where its data and results are."""

from reidkit.workbench.notebook.context import Notebook

__all__ = ["Notebook"]
