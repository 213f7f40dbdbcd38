"""Every lesson, used as a student uses it: run through, with the exercises done, the sliders moved and cells rerun.

A lesson is a notebook with an exercise. Its cells run in this process, and the lessons share their training runs.
"""

import ast
import linecache
import re
import shutil
import symtable
from collections import Counter
from dataclasses import dataclass

import ipywidgets
import matplotlib
import nbformat
import pytest
from matplotlib import pyplot as plt

import reidkit as rk
from reidkit.config import outputs_folder
from reidkit.notebook.collecting import collect
from reidkit.notebook.library import notebooks_in, packaged_notebooks

pytestmark = pytest.mark.xdist_group("lessons")

EXERCISE = re.compile(r"^(?:#+ |\*\*)Exercise", re.MULTILINE)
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


def find_lessons():
    for name, path in NOTEBOOKS.items():
        cells = nbformat.read(path, 4).cells
        if prose := [cell.source for cell in cells if cell.cell_type == "markdown" and EXERCISE.search(cell.source)]:
            code = [cell.source for cell in cells if cell.cell_type == "code"]
            code[0] += "".join(f"\n{key} = {value!r}" for key, value in QUICK.items() if f"{key} = " in code[0])
            yield name, Lesson(code, [text for text in prose if "**Exercise" in text])


LESSONS = dict(find_lessons())
each_lesson = pytest.mark.parametrize("name", LESSONS)


def run(source, namespace, where):
    """Runs a cell, and returns the value of its last line as a kernel would."""
    filename = f"<{where}>"
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    tree = ast.parse(source)
    last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else ast.parse("None", mode="eval").body
    exec(compile(tree, filename, "exec"), namespace)
    return eval(compile(ast.Expression(last), filename, "eval"), namespace)


def picture(live):
    return rk.report.widgets.live.png(live.figure())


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
    """Some function of the page, other than the one that the slider was given, is looked up at each move."""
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
    with matplotlib.rc_context():
        yield


@each_lesson
def test_answers_run_sliders_move_and_any_cell_can_be_rerun(name, saving_once):
    lesson, namespace = LESSONS[name], {"__name__": "__main__"}
    cells = {f"{name}, code cell {number}": source for number, source in enumerate(lesson.cells, 1)}
    shown = [run(source, namespace, where) for where, source in cells.items()]
    for number, answer in enumerate(lesson.answers, 1):
        run(answer, namespace, f"{name}, answer {number}")
    for live in (value for value in shown if type(value) is rk.report.widgets.Live):
        move_every_control(live)
        check_that_it_draws_the_cells_mathematics(live, namespace)
    for where in reversed(cells):  # so that each cell meets what all the later ones have left
        run(cells[where], namespace, where)


@each_lesson
def test_every_exercise_has_a_folded_answer_with_code(name):
    lesson = LESSONS[name]
    asked = sum(text.count("**Exercise") for text in lesson.exercises)
    assert len(lesson.answers) == asked > 0, 'Write them as docs/notebooks.md shows, under "Writing a lesson".'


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


@pytest.mark.parametrize("name", [name for name in LESSONS if re.search("/sec[0-9]", name)])
def test_a_papers_lesson_takes_seeds_and_trains_only_the_runs_of_its_tables(name):
    def keys(name):
        jobs = collect(name, NOTEBOOKS[name], {"scale": "smoke", "seeds": [3]}).jobs
        return {job.key for row in jobs.values() for job in row}

    paper, number = name.split("/")[0], re.search(r'/table(\d)"', "".join(LESSONS[name].cells))
    (table,) = (other for other in NOTEBOOKS if other.startswith(f"{paper}/table{number[1] if number else 3}_"))
    assert set() < keys(name) <= keys(table)


def test_searches_of_own_folders_are_all_kept_and_filed_as_own_photographs(smoke_sysu, tmp_path, without_files):
    test = smoke_sysu.test
    for folder, images in {"night": test[test.infrared], "day": test[~test.infrared]}.items():
        (tmp_path / folder).mkdir()
        for number in range(3):
            shutil.copyfile(images.root / images.paths[number], tmp_path / folder / f"{number}.jpg")
    first, *cells = LESSONS["start/own_images"].cells
    namespace = {"__name__": "__main__"}
    run(f"{first}\nquery = {str(tmp_path / 'night')!r}\ngallery = {str(tmp_path / 'day')!r}", namespace, "parameters")
    for number, source in enumerate(cells):
        run(source, namespace, f"own folders, code cell {number + 2}")
    (tmp_path / "night/0.jpg").rename(tmp_path / "night/new.jpg")  # the same parameters, and another picture
    run(next(source for source in cells if "def search" in source), namespace, "the search, again")
    tables = sorted(outputs_folder().glob("searches/smoke/own-photographs/**/matches.csv"))
    assert ["new.jpg" in table.read_text("utf-8") for table in tables] == [False, True]
