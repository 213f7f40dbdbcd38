"""Every lesson, used as a student uses it: run through, with the exercises done, the sliders moved and cells rerun.

A lesson is a notebook with an exercise. Its cells run in IPython, in this process, and the lessons share their runs.
"""

import re
import shutil
import symtable
from collections import Counter
from dataclasses import dataclass

import ipywidgets
import nbformat
import pytest
from IPython.utils.capture import capture_output
from matplotlib import pyplot as plt

import reidkit as rk
from reidkit.workbench.config import outputs_folder
from reidkit.workbench.notebook.document import Document
from reidkit.workbench.notebook.executing import collect
from reidkit.workbench.notebook.library import PAPERS, folder_of, notebooks_in, packaged_notebooks

pytestmark = pytest.mark.xdist_group("lessons")

ANSWERED = re.compile(
    r"^\*\*Exercise(?: \d+)?\.\*\* .*\n<details><summary>Answer</summary>\n.*```python\n(.*)```.*</details>",
    re.DOTALL | re.MULTILINE,
)
NOTEBOOKS = notebooks_in(packaged_notebooks())
QUICK = {"scale": "smoke", "seeds": [0]}


@dataclass
class Lesson:
    cells: list[str]  # the code, from the parameters on
    exercises: list[str]

    @property
    def answers(self):
        return [match[1] for text in self.exercises if (match := ANSWERED.search(text))]


def read_lesson(path):
    cells = nbformat.read(path, 4).cells
    code = [cell.source for cell in cells if cell.cell_type == "code"]
    code[0] += "".join(f"\n{key} = {value!r}" for key, value in QUICK.items() if f"{key} = " in code[0])
    return Lesson(code, [cell.source for cell in cells if cell.cell_type == "markdown" and "**Exercise" in cell.source])


LESSONS = {name: read_lesson(path) for name, path in NOTEBOOKS.items() if Document(path).is_lesson}
each_lesson = pytest.mark.parametrize("name", LESSONS)


def ends(control):
    if isinstance(control, ipywidgets.FloatLogSlider):
        return control.base**control.min, control.base**control.max
    if hasattr(control, "options"):
        return control.options[0], control.options[-1]
    return (control.min, control.max) if hasattr(control, "min") else (False, True)


def move_every_control(live):
    before = bytes(live.picture.value)
    for name, control in live.controls.items():
        start = control.value
        for value in set(ends(control)) - {start}:
            control.value = value
            assert bytes(live.picture.value) not in (before, b""), f"{name} = {value} does not change the picture"
        with live.paused():
            control.value = start


def check_that_it_draws_the_cells_mathematics(live, namespace):
    """With the page's functions replaced, as if the reader had edited them, the next drawing calls the new ones."""
    own = [name for name, value in namespace.items() if getattr(value, "__globals__", None) is namespace]
    with pytest.MonkeyPatch.context() as edit:
        for name in own:
            edit.setitem(namespace, name, lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            live.figure()


@pytest.fixture
def saving_once(monkeypatch):
    """Each figure is rendered and saved the first time only, since a second would double the cost."""
    save, saved = rk.Notebook.save_figure, set()

    def save_once(self, figure, suffix="", **options):
        if suffix not in saved:
            save(self, figure, suffix, **options)
        saved.add(suffix)
        plt.close(figure)

    monkeypatch.setattr(rk.Notebook, "save_figure", save_once)


@pytest.fixture
def shell(new_shell, saving_once, without_estimates):
    with new_shell() as shell:
        shell.display_formatter.active_types = ["text/plain", "text/html"]  # to show a figure is to render it again
        yield shell


def run(shell, source):
    """Runs a cell as JupyterLab would, and returns the value of its last line."""
    with capture_output():
        result = shell.run_cell(source)
    if not result.success:
        raise AssertionError(f"This cell failed:\n{source}") from result.error_before_exec or result.error_in_exec
    return result.result


def stored_keys():
    return {stored.key for stored in rk.runs.stored_runs()}


@pytest.mark.slow
@each_lesson
def test_answers_run_sliders_move_and_any_cell_can_be_rerun(name, shell):
    lesson, before = LESSONS[name], stored_keys()
    shell.user_ns["__session__"] = str(NOTEBOOKS[name])
    shown = [run(shell, source) for source in lesson.cells]
    if trained := stored_keys() - before:
        assert trained <= set(rk.plan(shell.user_ns["rows"])["run"]), "It trains runs that are not in `rows`."
    for answer in lesson.answers:
        run(shell, answer)
    for live in (value for value in shown if type(value) is rk.report.widgets.Live):
        move_every_control(live)
        check_that_it_draws_the_cells_mathematics(live, shell.user_ns)
    for source in reversed(lesson.cells):  # so that each cell meets what all the later ones have left
        run(shell, source)


@pytest.mark.slow
def test_the_loop_on_one_page_also_agrees_where_winograd_pays(shell, monkeypatch):
    """As it does at `demo` scale."""
    monkeypatch.setattr("reidkit.workbench.speed.winograd.LEAST_WORK", 0)
    shell.user_ns["__session__"] = str(NOTEBOOKS["start/training_loop"])
    for source in LESSONS["start/training_loop"].cells:
        run(shell, source)
    assert 0 < shell.user_ns["apart"] < 0.1 < shell.user_ns["mistaken"]


@each_lesson
def test_every_exercise_has_a_folded_answer_with_code(name):
    lesson = LESSONS[name]
    asked = sum(text.count("**Exercise") for text in lesson.exercises)
    assert len(lesson.answers) == asked > 0, 'Write them as docs/notebooks.md shows, under "Writing a lesson".'


@pytest.mark.parametrize("name", [name for name in LESSONS if "/sec" in name])
def test_a_lesson_links_its_paper_at_the_top_and_ends_with_further_reading(name):
    cells = nbformat.read(NOTEBOOKS[name], 4).cells
    assert "](https://" in cells[0].source and cells[-1].source.startswith("## Further reading")


def names_in(source):
    """The global names that a cell sets, and those that it reads from other cells or that its functions read later."""

    def read_inside(scope):
        for inner in scope.get_children():
            yield from (
                symbol.get_name() for symbol in inner.get_symbols() if symbol.is_global() and symbol.is_referenced()
            )
            yield from read_inside(inner)

    cell = symtable.symtable(source, "cell", "exec")
    assigned = {symbol.get_name() for symbol in cell.get_symbols() if symbol.is_assigned()}
    functions = [scope for scope in cell.get_children() if scope.get_name() in assigned | {"lambda"}]
    read = {symbol.get_name() for symbol in cell.get_symbols() if symbol.is_referenced()} | set(read_inside(cell))
    later = {s.get_name() for scope in functions for s in scope.get_symbols() if s.is_global()}
    return assigned, (read - assigned) | later | {name for scope in functions for name in read_inside(scope)}


def set_twice(cells):
    assigned, shared = zip(*map(names_in, cells), strict=True)
    times = Counter(name for names in assigned for name in names)
    return {name for name in assigned[0].union(*shared) if times[name] > 1}


@each_lesson
def test_a_shared_name_is_set_in_one_cell(name):
    """A rerun that met another value under the same name could give a wrong number, and no error."""
    assert not set_twice(LESSONS[name].cells + LESSONS[name].answers)


def test_a_name_set_twice_is_found():
    assert set_twice(["top = 1", "batch = 1", "print(batch)", "batch = 2", "top = 3"]) == {"top", "batch"}
    assert set_twice(["", "x = 1\ndef draw(): return x", "x = 2"]) == {"x"}
    assert set_twice(["", "x = 1\nprint([x for _ in 'ab'])", "x = 2"]) == set()


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in LESSONS if folder_of(name) in PAPERS])
def test_a_papers_lesson_takes_seeds_and_trains_only_the_runs_of_its_tables(name):
    def keys(name):
        jobs = collect(name, NOTEBOOKS[name], {"scale": "smoke", "seeds": [3]}).jobs
        return {job.key for row in jobs.values() for job in row}

    paper, number = folder_of(name), re.search(r'/table(\d)"', "".join(LESSONS[name].cells))
    (table,) = (other for other in NOTEBOOKS if other.startswith(f"{paper}/table{number[1] if number else 3}_"))
    assert set() < keys(name) <= keys(table)


@pytest.mark.slow
def test_searches_of_own_folders_are_all_kept_and_filed_as_own_photographs(smoke_sysu, tmp_path, shell):
    test = smoke_sysu.test
    for folder, images in {"night": test[test.infrared], "day": test[~test.infrared]}.items():
        (tmp_path / folder).mkdir()
        for number in range(3):
            shutil.copyfile(images.root / images.paths[number], tmp_path / folder / f"{number}.jpg")
    first, *cells = LESSONS["start/own_images"].cells
    shell.user_ns["__session__"] = str(NOTEBOOKS["start/own_images"])
    for source in [f"{first}\nquery = {str(tmp_path / 'night')!r}\ngallery = {str(tmp_path / 'day')!r}", *cells]:
        run(shell, source)
    (tmp_path / "night/0.jpg").rename(tmp_path / "night/new.jpg")  # the same parameters, and another picture
    run(shell, next(source for source in cells if "def search" in source))
    tables = sorted(outputs_folder().glob("searches/smoke/own-photographs/**/matches.csv"))
    assert ["new.jpg" in table.read_text("utf-8") for table in tables] == [False, True]
    assert "own-photographs" in shell.user_ns["nb"].record("executed").stem
