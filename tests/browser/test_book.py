"""The book, on a phone with no network."""

from pathlib import Path
from urllib.parse import unquote, urlsplit

import nbformat
import pandas as pd
import pytest

import reidkit as rk
from reidkit.workbench.notebook.document import Document
from reidkit.workbench.notebook.executing import file_execution
from reidkit.workbench.notebook.library import select

pytestmark = pytest.mark.slow

BRIGHTNESS = "name => +getComputedStyle(document.body)[name].match(/\\d+/)[0]"


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_opens_on_what_was_measured_and_reads_offline_at_390_pixels(scheme, page, outputs, lpgat, train_one):
    values = {"scale": "smoke", "seed": 0}
    nb = rk.Notebook("lpgat/table1_sysu", values)
    nb.load("sysu")
    nb.save_table(rk.compare(nb.evaluate({"LPGAT": train_one(lpgat)}, "all-single", "indoor-single"), "lpgat/table1"))
    lessons = select(["lpgat/sec1", "lpgat/sec2"])
    for name, path in lessons.items():
        file_execution(rk.Notebook(name, values).record("executed"), nbformat.read(path, 4))
    rk.Notebook("mine/claims", values).save_table(pd.DataFrame({"claim": ["It helps"], "verdict": ["unsettled"]}))

    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.context.set_offline(True)
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme=scheme)

    def check_the_page():
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.locator("meta[name=viewport]").count() == 1
        paper, ink = (page.evaluate(BRIGHTNESS, name) for name in ("backgroundColor", "color"))
        assert (ink - paper if scheme == "dark" else paper - ink) > 150
        for link in map(urlsplit, page.eval_on_selector_all("a[href^='.'], nav a", "all => all.map(a => a.href)")):
            target = Path(unquote(link.path)).read_text(encoding="utf-8")
            assert not link.fragment or f'id="{unquote(link.fragment)}"' in target

    page.goto((outputs / "index.html").as_uri())
    check_the_page()
    text = page.inner_text("main")
    assert text.index("generated-sysu") < text.index("unsettled") < text.index("With the quoted rows")
    assert page.locator("table").first.bounding_box()["y"] < 400 and "DDAG" not in text
    page.get_by_text("With the quoted rows").click()
    assert "DDAG" in page.inner_text("main")

    page.get_by_text("Read the notebook").first.click()
    page.locator("a[href$='#lpgat/sec2_paired_graph']").first.click()
    page.locator(":target ~ p a").first.click()
    page.wait_for_url("**/sec2_paired_graph.html")
    check_the_page()
    assert page.inner_text("h1") == Document(lessons["lpgat/sec2_paired_graph"]).title
    assert "\\frac" not in page.inner_text("main")
    fraction = page.locator(".equation mfrac").first
    above, below = (part.bounding_box() for part in fraction.locator("> *").all())
    assert above["y"] + above["height"] <= below["y"]
    assert page.eval_on_selector_all("pre", "all => all.every(code => code.scrollWidth <= code.clientWidth)")
    assert all(url.startswith("file:") for url in requests)
