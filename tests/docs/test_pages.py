"""The manual's links, commands, citations and published numbers are right."""

import json
import re
import shlex
from pathlib import Path

import matplotlib
import pytest
import yaml

from reidkit.workbench.cli import parser

ROOT = Path(__file__).parents[2]
PUBLISHED = ROOT / "outputs/published"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), PUBLISHED / "README.md"]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*/*.ipynb"))


def prose_of(path):
    """The Markdown of a page or a notebook, without its blocks of code."""
    text = path.read_text("utf-8")
    if path.suffix == ".ipynb":
        cells = json.loads(text)["cells"]
        text = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
    return re.sub(r"^(`{3,}).*?^\1$", "", text, flags=re.DOTALL | re.MULTILINE)


def anchors_of(path):
    """The anchors that a git host gives to the headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(path), re.MULTILINE)
    titles = [re.sub(r"\]\(.*?\)", "", heading) for heading in headings]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES + NOTEBOOKS:
        for link in re.findall(r"\]\(([^):\s]+)\)", re.sub(r"`[^`\n]*`|\$[^$]*\$", "", prose_of(page))):
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert broken == []


def test_the_readme_links_every_page():
    readme = prose_of(ROOT / "README.md")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_commands_in_the_manual_have_real_options():
    text = "\n".join(page.read_text("utf-8") for page in PAGES).replace("\\\n", " ")
    blocks = "\n".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    commands = re.findall(r"^reidkit (.*)", blocks, re.MULTILINE)
    assert len(commands) > 20
    for command in commands:
        assert callable(parser().parse_args(shlex.split(command, comments=True)).command)


@pytest.mark.parametrize("paper", [0, 1])
def test_the_readme_and_both_citation_files_agree(paper):
    reference = yaml.safe_load((ROOT / "CITATION.cff").read_text("utf-8"))["references"][paper]
    authors = " and ".join(f"{author['family-names']}, {author['given-names']}" for author in reference["authors"])
    entry = (ROOT / "CITATION.bib").read_text("utf-8").split("@")[paper + 1]
    assert all(f"{{{field}}}" in entry for field in (authors, reference["title"], reference["year"]))
    assert reference["title"] in prose_of(ROOT / "README.md")


def test_the_published_table_at_full_size_follows_from_its_scores(tool, tmp_path):
    with matplotlib.rc_context():
        tool("table3_full_size").publish(tmp_path)
    assert (tmp_path / "figures/lpgat/table3_full_size.png").exists()
    for name in ("tables/lpgat/table3_full_size.md", "tables/lpgat/table3_full_size_gains.md"):
        made = (tmp_path / name).read_text("utf-8")
        assert made == (PUBLISHED / name).read_text("utf-8"), "Run `python -m tools.table3_full_size`."
    assert "| +3.20 | +2.04 to +4.36 |" in made
