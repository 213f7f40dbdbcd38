import matplotlib.pyplot as plt
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image

import reidkit as rk
from reidkit.workbench.report import plots


@pytest.fixture
def written(monkeypatch):
    """The figures that reach a file."""
    figures, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda self, *a, **k: (figures.append(self), save(self, *a, **k)))
    return figures


def stamps(figure):
    return " ".join(text.get_text() for text in figure.texts)


def test_a_saved_figure_carries_its_latest_note(scored, tmp_path):
    figure = plots.cmc(scored(r"$\bad$", [1]))
    short, _ = rk.report.save_figure(figure, tmp_path / "short", r"$\bad$")
    long, pdf = rk.report.save_figure(figure, tmp_path / "tau0.2", "ward-ir, demo scale. " * 20)
    assert len(figure.texts) == 1
    with Image.open(short) as one_line, Image.open(long) as several:
        assert several.height > one_line.height
    assert pdf.name == "tau0.2.pdf"
    assert pdf.read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("columns", "caveat"),
    [({}, ""), ({"scale": "demo"}, "Demo scale."), ({"data": "generated-sysu"}, "Generated people.")],
)
def test_a_journal_figure_is_a_column_wide_and_says_only_what_it_must(scored, tmp_path, written, columns, caveat):
    png, pdf = rk.report.save_figure(plots.cmc(scored("B", [1], **columns)), tmp_path / "cmc", style="journal")
    assert stamps(written[0]) == caveat
    with Image.open(png) as image:
        assert image.width == 1020
        assert "Scale: " in image.info["Description"] and image.info["Description"].endswith("Runs: B-0-1")
    assert b"/MediaBox [ 0 0 244.8 " in pdf.read_bytes() and b"Runs: B-0-1" in pdf.read_bytes()


def test_journal_legends_and_titles_have_labels_without_settings(scored, tmp_path, written):
    scores = scored("Ours", [1, 2], {"gap_weight": 0.5}, {"gap_weight": 0.5, "tau": 1}, collapsed=True)
    for figure in (plots.cmc(scores), plots.sweep(scores, "tau")):
        rk.report.save_figure(figure, tmp_path / "short", style="journal")
        full, short = (" ".join(text.get_text() for text in one.findobj(Text)) for one in (figure, written[-1]))
        assert "gap_weight=0.5" in full and "gap_weight" not in short and "collapsed" in short
    assert [text.get_text() for text in written[0].axes[0].get_legend().texts] == ["Ours"]


def test_journal_panels_are_stacked_in_a_copy(scored, tmp_path, written):
    scores = pd.concat([scored(name, [1], {name: 2}, {"a": 1, "b": 1, name: 2}) for name in "ab"])
    figure = plots.sweeps(scores, {"a": "A", "b": "B"})
    size = figure.get_size_inches().tolist()
    rk.report.save_figure(figure, tmp_path / "two", style="journal")
    upper, lower = (ax.get_position() for ax in written[0].axes)
    assert upper.y0 > lower.y1
    assert figure.get_size_inches().tolist() == size


def test_a_notebooks_own_figure_for_a_journal_still_says_its_scale(outputs, written):
    rk.Notebook("mine/a", {"scale": "smoke", "seed": 0}).save_figure(Figure(), data="generated-sysu", style="journal")
    assert stamps(written[0]) == "Generated people. Smoke scale."
    assert (outputs / "figures/smoke/generated-sysu/mine/a_journal.pdf").exists()


def test_a_colour_bar_stays_beside_its_journal_heat_map(scored, tmp_path, written):
    figure = plots.sweep_heatmap(scored("one", [1], settings={"a": 1, "b": 1}), "a", "b")
    rk.report.save_figure(figure, tmp_path / "heat", style="journal")
    cells, bar = (ax.get_position() for ax in written[0].axes)
    assert cells.x1 < bar.x0 and cells.height > 0.5


def test_a_pyplot_figure_takes_the_callers_caveat_and_leaves_no_copy_open(tmp_path, written):
    figure, _ = plt.subplots()
    rk.report.save_figure(figure, tmp_path / "own", "A note.", style="journal", caveat="Demo scale.")
    plt.close(figure)
    assert stamps(written[0]) == "Demo scale." and not plt.get_fignums()
