"""`outputs/index.html` and the executed notebooks as pages. They need no network and no script."""

from reidkit.notebook.book.index import without_quoted_rows, write_index
from reidkit.notebook.book.pages import link_pages, page_of

__all__ = ["link_pages", "page_of", "without_quoted_rows", "write_index"]
